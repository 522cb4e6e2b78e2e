// SPDX-License-Identifier: GPL-2.0-only
/* The agent's character device. virtio_hugepage_agent.h describes it. */
#include <linux/capability.h>
#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/pid_namespace.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "space.h"

/* An agent that is silent for this long is taken to be gone. */
#define PATIENCE		(10 * HZ)
#define SURVEY_SLACK		1024
#define SURVEY_MAX_RANGES	(INT_MAX / sizeof(struct vh_agent_range) - 1)

/* An open file outlives the device. Requests hold this while they use it. */
static DECLARE_RWSEM(removal_lock);
static struct virtio_hugepage *device;

/* The worker takes this lock, so nothing waits for user space under it. */
static DEFINE_SPINLOCK(exchange_lock);
static struct vh_survey *newest;
static u64 last_sequence;
static u64 listening_until;
static u64 shared_wanted_until;
static struct vh_agent_advice last_advice;
static u64 advised_until;

union request {
	struct vh_agent_state state;
	struct vh_agent_survey survey;
	struct vh_agent_range range;
	struct vh_agent_process process;
	struct vh_agent_prefault prefault;
	struct vh_agent_advice advice;
};

static void free_survey(struct kref *ref)
{
	kvfree(container_of(ref, struct vh_survey, ref));
}

static void put_survey(struct vh_survey *survey)
{
	if (survey)
		kref_put(&survey->ref, free_survey);
}

/* Takes over the caller's reference. With NULL, there is no survey any more. */
void vh_survey_publish(struct vh_survey *survey)
{
	spin_lock(&exchange_lock);
	if (survey)
		survey->sequence = ++last_sequence;
	swap(newest, survey);
	spin_unlock(&exchange_lock);
	put_survey(survey);
}

/* Returns NULL if nobody would read it, or if memory is too short. */
struct vh_survey *vh_survey_begin(void)
{
	struct vh_survey *survey;
	bool wanted, with_shared;
	size_t room;

	spin_lock(&exchange_lock);
	wanted = time_before64(get_jiffies_64(), listening_until);
	with_shared = time_before64(get_jiffies_64(), shared_wanted_until);
	room = newest ? (size_t)newest->count + newest->missed : 0;
	spin_unlock(&exchange_lock);
	if (!wanted) {
		vh_survey_publish(NULL);
		return NULL;
	}

	room = min(room + room / 4 + SURVEY_SLACK, SURVEY_MAX_RANGES);
	survey = kvzalloc(struct_size(survey, ranges, room),
			  GFP_KERNEL | __GFP_NOWARN | __GFP_RETRY_MAYFAIL);
	if (survey) {
		kref_init(&survey->ref);
		survey->room = room;
		survey->with_shared = with_shared;
		xa_init(&survey->segments);
	}
	return survey;
}

/* Without an agent, this returns false and @advice is all zeros. */
bool vh_agent_advice(struct vh_agent_advice *advice)
{
	bool fresh;

	spin_lock(&exchange_lock);
	fresh = time_before64(get_jiffies_64(), advised_until);
	*advice = fresh ? last_advice : (struct vh_agent_advice){};
	spin_unlock(&exchange_lock);
	return fresh;
}

static int want_shared(void)
{
	spin_lock(&exchange_lock);
	shared_wanted_until = get_jiffies_64() + PATIENCE;
	spin_unlock(&exchange_lock);
	return 0;
}

static int take_advice(struct virtio_hugepage *vh, const struct vh_agent_advice *advice)
{
	if (advice->reserved)
		return -EINVAL;
	spin_lock(&exchange_lock);
	last_advice = *advice;
	advised_until = get_jiffies_64() + PATIENCE;
	spin_unlock(&exchange_lock);
	if (advice->wanted)
		vh_kick(vh);
	return 0;
}

static int read_state(struct virtio_hugepage *vh, struct vh_agent_state *state)
{
	int nid;

	state->version = VH_AGENT_VERSION;
	if (READ_ONCE(vh->scarce) && READ_ONCE(vh->can_redirect) && !READ_ONCE(vh->broken))
		state->flags |= VH_STATE_PLACING;
	if (READ_ONCE(vh->host_promoting))
		state->flags |= VH_STATE_HOST_PROMOTING;
	if (vh_can_recycle(vh))
		state->flags |= VH_STATE_RECYCLING;
	state->booked = READ_ONCE(vh->pool.count);
	for_each_node(nid)
		state->demand += READ_ONCE(vh->pool.nodes[nid].demand);

	spin_lock(&exchange_lock);
	state->sequence = newest ? newest->sequence : 0;
	listening_until = get_jiffies_64() + PATIENCE;
	spin_unlock(&exchange_lock);
	return 0;
}

static int read_survey(struct vh_agent_survey *request)
{
	struct vh_survey *survey;
	int ret = 0;

	spin_lock(&exchange_lock);
	survey = newest;
	if (survey)
		kref_get(&survey->ref);
	spin_unlock(&exchange_lock);

	request->count = survey ? survey->count : 0;
	request->sequence = survey ? survey->sequence : 0;
	if (request->count && request->count <= request->room &&
	    copy_to_user(u64_to_user_ptr(request->ranges), survey->ranges,
			 flex_array_size(survey, ranges, survey->count)))
		ret = -EFAULT;
	put_survey(survey);
	return ret;
}

static int ask_device(unsigned int command, union request *request)
{
	int ret = -ENODEV;

	down_read(&removal_lock);
	if (device && command == VH_AGENT_STATE)
		ret = read_state(device, &request->state);
	else if (device && command == VH_AGENT_ADVISE)
		ret = take_advice(device, &request->advice);
	else if (device)
		ret = vh_inspect_range(device, &request->range);
	up_read(&removal_lock);
	return ret;
}

static int serve(unsigned int command, union request *request)
{
	switch (command) {
	case VH_AGENT_STATE:
	case VH_AGENT_INSPECT:
	case VH_AGENT_ADVISE:
		return ask_device(command, request);
	case VH_AGENT_SURVEY:
		return read_survey(&request->survey);
	case VH_AGENT_PROCESS:
		return vh_describe_process(&request->process);
	case VH_AGENT_PREFAULT:
		return vh_prefault(&request->prefault);
	case VH_AGENT_SURVEY_SHARED:
		return want_shared();
	default:
		return -ENOTTY;
	}
}

/* The answers defeat address randomisation, and their PIDs are global. */
static bool may_ask(void)
{
	return capable(CAP_SYS_ADMIN) && task_active_pid_ns(current) == &init_pid_ns;
}

static long agent_ioctl(struct file *file, unsigned int command, unsigned long arg)
{
	void __user *user = (void __user *)arg;
	size_t size = _IOC_SIZE(command);
	union request request;
	int ret;

	/* Again, since the file may have been passed on. */
	if (!may_ask())
		return -EPERM;
	if (!READ_ONCE(device))
		return -ENODEV;
	if (_IOC_TYPE(command) != VH_AGENT_IOCTL || size > sizeof(request))
		return -ENOTTY;

	memset(&request, 0, sizeof(request));
	if ((_IOC_DIR(command) & _IOC_WRITE) && copy_from_user(&request, user, size))
		return -EFAULT;
	ret = serve(command, &request);
	if (!ret && (_IOC_DIR(command) & _IOC_READ) && copy_to_user(user, &request, size))
		return -EFAULT;
	return ret;
}

static int agent_open(struct inode *inode, struct file *file)
{
	return may_ask() ? nonseekable_open(inode, file) : -EPERM;
}

static const struct file_operations agent_fops = {
	.owner = THIS_MODULE,
	.open = agent_open,
	.unlocked_ioctl = agent_ioctl,
};

static struct miscdevice agent_device = {
	.name = VH_AGENT_DEVICE,
	.fops = &agent_fops,
	.mode = 0600,
};

static void set_device(struct virtio_hugepage *vh)
{
	down_write(&removal_lock);
	WRITE_ONCE(device, vh);
	up_write(&removal_lock);
}

/* vh_hooks_init() has made sure that there is only one device. */
int vh_agent_init(struct virtio_hugepage *vh)
{
	int ret;

	set_device(vh);
	agent_device.minor = MISC_DYNAMIC_MINOR;
	agent_device.parent = &vh->vdev->dev;
	ret = misc_register(&agent_device);
	if (ret)
		set_device(NULL);
	return ret;
}

/* Call when the worker has stopped. */
void vh_agent_exit(void)
{
	misc_deregister(&agent_device);
	set_device(NULL);
	vh_survey_publish(NULL);
}
