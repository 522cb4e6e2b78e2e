/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The guest's workload. It reads one command a line and answers with one line.
 *
 *   alloc NAME MIB KIND ...  maps and fills regions, up to 2 MiB of each in
 *                            turn. KIND is huge, base or plain (no advice).
 *                            With twins in it, a region has only a few
 *                            different pages, for KSM to find. KIND/N fills
 *                            only the first N pages of each 2 MiB
 *   advise NAME huge|base
 *   hot NAME, cold NAME      starts or stops reading one page in 64
 *   busy NAME [N [FIRST]]    like hot, but one page in 4 or N, from FIRST on
 *   stir NAME                has the hot reader also change and restore a word
 *   roam NAME                like hot, at random addresses
 *   stall                    the hot reader's longest time for 256 KiB since
 *                            the last call, in nanoseconds
 *   speed NAME MS            random reads a second, and TLB misses in 1,000
 *   sift NAME N              frees all but one page in N
 *   discard NAME             gives all its pages back, and stays mapped
 *   thin NAME N HOW          keeps the first N pages of each 2 MiB. HOW is lazy
 *                            (MADV_FREE), now (MADV_DONTNEED) or unmap
 *   snapshot NAME            writes to each 2 MiB while a child shares it
 *   interleave               spreads later regions over nodes 0 and 1
 *   dma NAME                 pins it as a device driver would, through io_uring
 *   nest                     creates a KVM VM in this process
 *   touch NAME               reads each page once
 *   lock NAME, pin NAME      with mlock(); or through a pipe, for good
 *   free NAME
 *   frames NAME              for each 2 MiB, its frame if it is huge, else -
 *   pages NAME               for each 2 MiB, how many pages are present
 *   address NAME
 *   peek PID START END       like frames, for another process; . if empty
 *   churn on|off             allocates and frees huge pages without end
 *   once on|off              maps, touches and frees a plain region in a loop;
 *                            off gives the laps, and the huge pages met in them
 *   pulse on|off             maps, populates and frees 4 MiB in a loop
 *   contend on|off           holds the mmap lock nearly all the time
 *   thp on|off               the process's own switch
 *   fork                     leaves a child that shares its pages
 *   exec                     starts afresh, in the same process
 *   verify                   the number of pages that ever held wrong data
 *
 * With zero_pages in the environment, one page of each 2 MiB is written with
 * nothing but zeros, as in the memory of real programs.
 */
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "loops.h"
#include "pins.h"
#include "reads.h"
#include "report.h"

#define MIN_FILL_TURNS 128
#define BUSY_PAGES 4

static const char *next_word(void)
{
    const char *word = strtok(NULL, " \n");

    return word ? word : "";
}

static uint64_t next_number(void)
{
    return strtoull(next_word(), NULL, 10);
}

static void allocate(void)
{
    Region *added[MAX_REGIONS];
    uint64_t turns = MIN_FILL_TURNS;
    size_t count = 0;

    for (const char *name = next_word(); *name; name = next_word()) {
        uint64_t bytes = next_number() << 20;

        added[count++] = add_region(name, bytes, next_word());
        turns = bytes / FRAME_BYTES > turns ? bytes / FRAME_BYTES : turns;
    }
    for (uint64_t turn = 0; turn < turns; turn++) {
        for (size_t i = 0; i < count; i++) {
            fill(added[i], added[i]->pages * turn / turns,
                 added[i]->pages * (turn + 1) / turns);
        }
    }
}

static void run(const char *command)
{
    if (!strcmp(command, "alloc")) {
        allocate();
    } else if (!strcmp(command, "hot") || !strcmp(command, "cold")) {
        set_hot(find(next_word()), !strcmp(command, "hot"));
    } else if (!strcmp(command, "busy")) {
        Region *region = find(next_word());

        region->busy_pages = next_number() ?: BUSY_PAGES;
        region->first_busy_page = next_number();
        set_hot(region, true);
    } else if (!strcmp(command, "stir")) {
        find(next_word())->stir = true;
    } else if (!strcmp(command, "sift")) {
        Region *region = find(next_word());

        sift(region, next_number());
    } else if (!strcmp(command, "stall")) {
        printf(" %lu", atomic_exchange(&longest_stall, 1));
    } else if (!strcmp(command, "roam")) {
        find(next_word())->roam = true;
    } else if (!strcmp(command, "speed")) {
        const Region *region = find(next_word());

        print_read_speed(region->start, region->pages * PAGE_BYTES,
                         next_number());
    } else if (!strcmp(command, "free")) {
        release(find(next_word()));
    } else if (!strcmp(command, "frames")) {
        print_frames(find(next_word()));
    } else if (!strcmp(command, "touch")) {
        touch(find(next_word()));
    } else if (!strcmp(command, "lock")) {
        lock(find(next_word()));
    } else if (!strcmp(command, "pin")) {
        pin(find(next_word()));
    } else if (!strcmp(command, "contend")) {
        set_loop(&contending, !strcmp(next_word(), "on"));
    } else if (!strcmp(command, "pulse")) {
        set_loop(&pulsing, !strcmp(next_word(), "on"));
    } else if (!strcmp(command, "churn")) {
        set_loop(&churning, !strcmp(next_word(), "on"));
    } else if (!strcmp(command, "once")) {
        set_loop(&touching, !strcmp(next_word(), "on"));
        printf(" %lu %lu", once_laps, once_huge_pages);
    } else if (!strcmp(command, "advise")) {
        const Region *region = find(next_word());

        advise(region, advice_for(next_word()));
    } else if (!strcmp(command, "discard")) {
        discard(find(next_word()));
    } else if (!strcmp(command, "thin")) {
        Region *region = find(next_word());
        uint64_t kept = next_number();

        thin(region, kept, next_word());
    } else if (!strcmp(command, "snapshot")) {
        snapshot(find(next_word()));
    } else if (!strcmp(command, "interleave")) {
        interleave();
    } else if (!strcmp(command, "dma")) {
        pin_for_dma(find(next_word()));
    } else if (!strcmp(command, "nest")) {
        nest();
    } else if (!strcmp(command, "pages")) {
        print_pages(find(next_word()));
    } else if (!strcmp(command, "address")) {
        printf(" %lu", (uintptr_t)find(next_word())->start);
    } else if (!strcmp(command, "peek")) {
        const char *pid = next_word();
        uintptr_t start = next_number();

        print_ranges(pid, start, next_number());
    } else if (!strcmp(command, "thp")) {
        prctl(PR_SET_THP_DISABLE, !strcmp(next_word(), "off"), 0, 0, 0);
    } else if (!strcmp(command, "fork")) {
        if (!fork()) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            pause();
            _exit(0);
        }
    } else if (!strcmp(command, "exec")) {
        puts("");
        fflush(stdout);
        execl("/proc/self/exe", "workload", NULL);
        err(1, "exec");
    } else if (!strcmp(command, "verify")) {
        pthread_mutex_lock(&regions_lock);
        for (const Region *r = regions; r < regions + MAX_REGIONS; r++) {
            verify(r);
        }
        pthread_mutex_unlock(&regions_lock);
        printf(" %lu", bad_pages);
    } else {
        errx(1, "no command '%s'", command);
    }
}

int main(void)
{
    pthread_t reader;
    char line[512];

    has_zero_pages = getenv("zero_pages");
    pthread_create(&reader, NULL, read_hot_regions, NULL);
    for (;;) {
        char *rest = line, *command;

        /* The port reads as empty while nobody is connected, as in a move. */
        if (!fgets(line, sizeof(line), stdin)) {
            clearerr(stdin);
            usleep(READ_PAUSE_US);
            continue;
        }
        /* Commands joined by ';' follow each other without a pause. */
        printf("ok");
        while ((command = strsep(&rest, ";"))) {
            run(strtok(command, " \n") ?: "");
        }
        printf("\n");
        fflush(stdout);
    }
}
