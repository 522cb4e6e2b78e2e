// SPDX-License-Identifier: GPL-2.0-only
#include <linux/capability.h>
#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/pid_namespace.h>
#include <linux/uaccess.h>

#include "frames/advice.h"
#include "frames/instance.h"
#include "frames/pool.h"
#include "frames/scan.h"
#include "frames/watch.h"
#include "heat/range.h"
#include "heat/survey.h"
#include "interfaces/ioctl.h"
#include "interfaces/process.h"
#include "interfaces/round.h"

/* An open file outlives the device. Requests hold this while they use it. */
static DECLARE_RWSEM(removal_lock);
static bool has_device;

union request {
	struct vh_agent_state state;
	struct vh_agent_survey survey;
	struct vh_agent_range range;
	struct vh_agent_process process;
	struct vh_agent_prefault prefault;
	struct vh_agent_advice advice;
	u32 interval_ms;
};

static int take_advice(const struct vh_agent_advice *advice)
{
	if (advice->interval_ms > VH_AGENT_MAX_INTERVAL_MS)
		return -EINVAL;
	vh_set_advice(advice);
	return 0;
}

static int request_survey(u32 interval_ms)
{
	if (interval_ms < VH_AGENT_MIN_INTERVAL_MS || interval_ms > VH_AGENT_MAX_INTERVAL_MS)
		return -EINVAL;
	vh_survey_request(msecs_to_jiffies(interval_ms));
	return 0;
}

static int read_state(struct vh_agent_state *state)
{
	int nid;

	state->version = VH_AGENT_VERSION;
	state->flags = vh_state_flags();
	state->booked = vh_pool_count();
	for_each_node(nid)
		state->demand += READ_ONCE(vh_needs(nid)->demand);
	state->sequence = vh_survey_sequence();
	state->mapping_changes = vh_mapping_changes();
	return 0;
}

static int ask_device(unsigned int command, union request *request)
{
	int ret = -ENODEV;

	down_read(&removal_lock);
	if (has_device && command == VH_AGENT_STATE)
		ret = read_state(&request->state);
	else if (has_device && command == VH_AGENT_ADVISE)
		ret = take_advice(&request->advice);
	else if (has_device && command == VH_AGENT_REQUEST)
		ret = request_survey(request->interval_ms);
	else if (has_device)
		ret = vh_inspect_range(&request->range);
	up_read(&removal_lock);
	return ret;
}

static int serve(unsigned int command, union request *request)
{
	switch (command) {
	case VH_AGENT_STATE:
	case VH_AGENT_INSPECT:
	case VH_AGENT_ADVISE:
	case VH_AGENT_REQUEST:
		return ask_device(command, request);
	case VH_AGENT_SURVEY:
		return vh_survey_read(&request->survey);
	case VH_AGENT_PROCESS:
		return vh_describe_process(&request->process);
	case VH_AGENT_PREFAULT:
		return vh_prefault(&request->prefault);
	default:
		return -ENOTTY;
	}
}

/* The answers defeat address randomisation, and their PIDs are global. */
bool vh_may_ask(void)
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
	if (!vh_may_ask())
		return -EPERM;
	if (!READ_ONCE(has_device))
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
	return vh_may_ask() ? nonseekable_open(inode, file) : -EPERM;
}

static const struct file_operations agent_fops = {
	.owner = THIS_MODULE,
	.open = agent_open,
	.unlocked_ioctl = agent_ioctl,
};

/* The agent waits on this file, because an open sysfs file does not pin the module. */
static ssize_t news_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%lu\n", vh_news_count());
}
static DEVICE_ATTR_ADMIN_RO(news);

static struct attribute *agent_attrs[] = { &dev_attr_news.attr, NULL };
ATTRIBUTE_GROUPS(agent);

static struct miscdevice agent_device = {
	.name = VH_AGENT_DEVICE,
	.fops = &agent_fops,
	.groups = agent_groups,
	.mode = 0600,
};

static void set_has_device(bool has)
{
	down_write(&removal_lock);
	WRITE_ONCE(has_device, has);
	up_write(&removal_lock);
}

int vh_agent_init(void)
{
	int ret;

	set_has_device(true);
	agent_device.minor = MISC_DYNAMIC_MINOR;
	agent_device.parent = vh_device();
	ret = misc_register(&agent_device);
	if (ret) {
		set_has_device(false);
		return ret;
	}
	vh_set_news_file(sysfs_get_dirent(agent_device.this_device->kobj.sd, "news"));
	return 0;
}

void vh_agent_exit(void)
{
	vh_set_news_file(NULL);
	misc_deregister(&agent_device);
	set_has_device(false);
}
