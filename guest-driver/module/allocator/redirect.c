// SPDX-License-Identifier: GPL-2.0-only
/* How allocations reach the pool on a stock kernel: ftrace diverts the allocator's calls. */
#include <linux/ftrace.h>
#include <linux/gfp.h>
#include <linux/rcupdate.h>

#include "allocator/redirect.h"
#include "frames/pool.h"
#include "kernel/compat.h"
#include "options/offsets.h"

#if !defined(VH_HAVE_PAGE_SOURCE) && defined(CONFIG_DYNAMIC_FTRACE_WITH_REGS)

/* A guest may be too fragmented to give the self-test a huge page. */
#define TEST_ORDER 2

static bool redirect_is_on;
static struct task_struct *test_task;
static struct page *test_page;

/* Runs in place of the allocator, with its first argument replaced. */
static notrace struct page *return_page(struct page *page)
{
	return page;
}

/* Gives the page the reference count that the allocator's callers expect. */
static struct page *hand_over(struct page *page)
{
	if (!page || !VH_ALLOCATOR_FREEZES || page_ref_freeze(page, 1))
		return page;
	/* Someone is looking at it. The last to let go frees it. */
	__free_pages(page, compound_order(page));
	return NULL;
}

static struct page *page_for(gfp_t gfp, unsigned int order, int nid, const nodemask_t *nodemask)
{
	/* These flags allow any zone, and leave the cgroup's charge to the caller. */
	if ((gfp & (GFP_TRANSHUGE_LIGHT | __GFP_ACCOUNT)) != GFP_TRANSHUGE_LIGHT || !in_task())
		return NULL;
	if (order != VH_FRAME_ORDER)
		return current == READ_ONCE(test_task) ? hand_over(xchg(&test_page, NULL)) : NULL;

	/* A long-term pin must stay out of ZONE_MOVABLE. */
	if (current->flags & PF_MEMALLOC_PIN)
		return NULL;
	if (gfp & __GFP_ZERO && !vh_pool_is_zeroed())
		return NULL;
	nid = vh_first_allowed_node(gfp, nid, nodemask);
	return nid == NUMA_NO_NODE ? NULL : hand_over(vh_place_huge(nid));
}

static notrace void answer(struct pt_regs *regs, struct page *page)
{
	if (page) {
		regs->di = (unsigned long)page;
		regs->ip = (unsigned long)return_page;
	}
}

/* It needs no guard against recursion: nothing below allocates a huge page. */
static notrace void on_alloc_pages(unsigned long ip, unsigned long parent_ip,
				   struct ftrace_ops *ops, struct ftrace_regs *fregs)
{
	struct pt_regs *regs = ftrace_get_regs(fregs);
	unsigned int order = regs->si;

	if (unlikely(order == VH_FRAME_ORDER || order == TEST_ORDER))
		answer(regs, page_for((__force gfp_t)regs->di, order, (int)regs->dx,
				      (nodemask_t *)regs->cx));
}

#ifdef CONFIG_NUMA
/* Only a fault on new anonymous memory asks for a zeroed page in this way. */
static notrace void on_vma_alloc(unsigned long ip, unsigned long parent_ip, struct ftrace_ops *ops,
				 struct ftrace_regs *fregs)
{
	struct pt_regs *regs = ftrace_get_regs(fregs);
	struct vm_area_struct *vma = (struct vm_area_struct *)regs->dx;

	if ((__force gfp_t)regs->di != (GFP_HIGHUSER_MOVABLE | __GFP_ZERO) || (int)regs->si ||
	    !vma || !vma_is_anonymous(vma) || vma->vm_policy || current->mempolicy ||
	    current->flags & PF_MEMALLOC_PIN)
		return;
	rcu_read_lock();
	answer(regs, vh_place_base(vma, regs->cx));
	rcu_read_unlock();
}
#endif

/* Without PERMANENT, kernel.ftrace_enabled=0 would end the redirect behind our back. */
#define DIVERTS (FTRACE_OPS_FL_SAVE_REGS | FTRACE_OPS_FL_IPMODIFY | FTRACE_OPS_FL_PERMANENT)

/* The first is for huge pages, and the second for matching offsets. */
static struct diversion {
	void *function;
	struct ftrace_ops ops;
} diversions[] = {
	{ VH_ALLOCATOR, { .func = on_alloc_pages, .flags = DIVERTS } },
#ifdef CONFIG_NUMA
	{ VH_VMA_ALLOCATOR, { .func = on_vma_alloc, .flags = DIVERTS } },
#endif
};

static unsigned int nr_diversions;

bool vh_redirect_is_on(void)
{
	return READ_ONCE(redirect_is_on);
}

static void unregister_first(unsigned int count)
{
	while (count--)
		unregister_ftrace_function(&diversions[count].ops);
}

/* Fails with -EBUSY if ftrace is off, or if a live patch owns the allocator. */
int vh_set_redirect(bool on)
{
	unsigned int i;

	if (on == redirect_is_on)
		return 0;
	if (!on) {
		WRITE_ONCE(redirect_is_on, false);
		unregister_first(nr_diversions);
	}
	for (i = 0; on && i < nr_diversions; i++) {
		int ret = register_ftrace_function(&diversions[i].ops);

		if (ret) {
			unregister_first(i);
			return ret;
		}
	}
	WRITE_ONCE(redirect_is_on, on);
	return 0;
}

/* Checks that an allocation, made as a huge fault makes it, gets our page. */
static int test_redirect(void)
{
	struct folio *planted = folio_alloc(GFP_KERNEL, TEST_ORDER), *got = NULL;
	int ret;

	if (!planted)
		return -ENOMEM;
	test_page = &planted->page;
	WRITE_ONCE(test_task, current);
	ret = vh_set_redirect(true);
	if (!ret) {
		got = folio_alloc(GFP_TRANSHUGE_LIGHT, TEST_ORDER);
		if (got != planted || folio_ref_count(got) != 1)
			ret = -EOPNOTSUPP;
	}
	WRITE_ONCE(test_task, NULL);

	if (xchg(&test_page, NULL))
		folio_put(planted);
	if (got)
		folio_put(got);
	return ret;
}

int vh_redirect_init(void)
{
	unsigned int wanted = vh_offsets_enabled() ? ARRAY_SIZE(diversions) : 1;

	/* An earlier device may have set the filters. */
	while (nr_diversions < wanted) {
		struct diversion *each = &diversions[nr_diversions];
		int ret = ftrace_set_filter_ip(&each->ops, (unsigned long)each->function, 0, 1);

		if (ret)
			return ret;
		nr_diversions++;
	}
	return test_redirect();
}

void vh_redirect_exit(void)
{
	/* Unregistering waits for an RCU-tasks grace period, which covers return_page() too. */
	vh_set_redirect(false);
	while (nr_diversions)
		ftrace_free_filter(&diversions[--nr_diversions].ops);
}

#elif !defined(VH_HAVE_PAGE_SOURCE)

bool vh_redirect_is_on(void)
{
	return false;
}

int vh_set_redirect(bool on)
{
	return on ? -EOPNOTSUPP : 0;
}

int vh_redirect_init(void)
{
	return -EOPNOTSUPP;
}

void vh_redirect_exit(void)
{
}

#endif
