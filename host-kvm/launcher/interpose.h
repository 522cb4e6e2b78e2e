/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the functions that stand in for libc's have in common. */
#ifndef VHP_INTERPOSE_H
#define VHP_INTERPOSE_H

#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>

#define VHP_EXPORT __attribute__((visibility("default")))

/*
 * The function that @name would be without us. Others' constructors may need it
 * before ours.
 */
#define VHP_NEXT(name)                                                         \
    ({                                                                         \
        static void *_Atomic found_;                                           \
        void *next_ = atomic_load_explicit(&found_, memory_order_relaxed);     \
        if (!next_) {                                                          \
            found_ = next_ = dlsym(RTLD_NEXT, #name);                          \
        }                                                                      \
        (__typeof__(&(name)))next_;                                            \
    })

static inline void vhp_restore_errno(const int *saved)
{
    errno = *saved;
}

/* Whatever happens in the rest of the block, errno ends as it is now. */
#define VHP_KEEP_ERRNO()                                                       \
    __attribute__((cleanup(vhp_restore_errno), unused))                        \
    const int saved_errno_ = errno

#endif
