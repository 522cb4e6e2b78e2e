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
#include <fcntl.h>
#include <linux/io_uring.h>
#include <linux/kvm.h>
#include <linux/mempolicy.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "clock.h"
#include "pagemap.h"
#include "reads.h"

#define MAX_REGIONS 16
#define PAGE_WORDS (PAGE_BYTES / sizeof(uint64_t))
#define TWIN_KINDS 64
#define ZERO_PAGE_INDEX 333
#define MIN_FILL_TURNS 128
#define STALL_BYTES (256 << 10)
#define READ_STRIDE (64 * PAGE_BYTES)
#define BUSY_PAGES 4
#define ROAM_READS 1024
#define READ_PAUSE_US 100000
#define CHURN_BYTES (8 * FRAME_BYTES)
#define CONTENDED_BYTES (512 * FRAME_BYTES)
#define PULSE_BYTES (2 * FRAME_BYTES)
#define PULSE_PAUSE_US 2000
#define ONCE_HOLD_US 700000

typedef struct Region {
    char name[32];
    uint8_t *start;
    uint64_t pages;
    uint64_t holes; /* pages left out at the end of each frame */
    uint64_t sieve; /* unless 0, only one page in so many is kept */
    uint64_t seed;
    bool twins;
    bool lazy;
    bool hot;
    atomic_uint busy_pages;
    atomic_uint first_busy_page;
    atomic_bool stir;
    atomic_bool roam;
} Region;

static pthread_mutex_t regions_lock = PTHREAD_MUTEX_INITIALIZER;
static Region regions[MAX_REGIONS];
static bool has_zero_pages;
static atomic_ulong bad_pages;
static atomic_ulong once_laps, once_huge_pages;

typedef struct Loop {
    void *(*func)(void *loop);
    pthread_t thread;
    atomic_bool on;
} Loop;

static uint64_t first_word(const Region *region, uint64_t page)
{
    uint64_t id = region->twins ? page % TWIN_KINDS : region->seed << 32 | page;

    return (id + 1) * 0x9e3779b97f4a7c15;
}

static uint64_t *page_words(const Region *region, uint64_t page)
{
    return (uint64_t *)(region->start + page * PAGE_BYTES);
}

static bool is_hole(const Region *region, uint64_t page)
{
    return page % FRAME_PAGES >= FRAME_PAGES - region->holes ||
           (region->sieve && page % region->sieve);
}

/* The bits that the page's words may have */
static uint64_t mask_of(const Region *region, uint64_t page)
{
    bool is_zero = has_zero_pages && page % FRAME_PAGES == ZERO_PAGE_INDEX;

    return is_zero || is_hole(region, page) ? 0 : UINT64_MAX;
}

/* New memory must read as zeros, wherever the guest took it from. */
static void fill(const Region *region, uint64_t from, uint64_t to)
{
    for (uint64_t page = from; page < to; page++) {
        uint64_t *words = page_words(region, page);
        uint64_t word = first_word(region, page), stale = 0;
        uint64_t mask = mask_of(region, page);

        if (is_hole(region, page)) {
            continue;
        }
        /* Write first: a read would map the shared zero page. */
        *(volatile uint64_t *)words = word & mask;
        for (size_t i = 1; i < PAGE_WORDS; i++) {
            stale |= words[i];
            words[i] = (word + i) & mask;
        }
        bad_pages += stale != 0;
    }
}

static void verify(const Region *region)
{
    for (uint64_t page = 0; page < region->pages; page++) {
        const uint64_t *words = page_words(region, page);
        uint64_t word = first_word(region, page), wrong = 0;
        uint64_t mask = mask_of(region, page);

        for (size_t i = 0; i < PAGE_WORDS; i++) {
            wrong |= words[i] ^ ((word + i) & mask);
        }
        /* A lazily freed page keeps its data until it is reclaimed. */
        bad_pages += wrong && !(region->lazy && is_hole(region, page));
    }
}

/* Zero until somebody asks, so that nobody else pays for the clock */
static _Atomic uint64_t longest_stall;

static void read_region(const Region *region)
{
    uint64_t last = longest_stall ? now_ns() : 0;
    uint64_t stride = region->busy_pages * PAGE_BYTES ?: READ_STRIDE;

    for (uint64_t at = region->first_busy_page * PAGE_BYTES;
         at < region->pages * PAGE_BYTES; at += stride) {
        if (!is_hole(region, at / PAGE_BYTES)) {
            (void)*(volatile uint8_t *)(region->start + at);
        }
        if (last && at % STALL_BYTES == 0) {
            uint64_t took = now_ns() - last;

            longest_stall = took > longest_stall ? took : longest_stall;
            last += took;
        }
    }
}

/* A move that loses a write leaves one of these words changed. */
static void stir_region(const Region *region)
{
    for (int change = 1; change >= -1; change -= 2) {
        for (uint64_t page = region->first_busy_page; page < region->pages;
             page += region->busy_pages) {
            *(volatile uint64_t *)page_words(region, page) += change;
        }
    }
}

static void *read_hot_regions(void *unused)
{
    for (;;) {
        pthread_mutex_lock(&regions_lock);
        for (const Region *r = regions; r < regions + MAX_REGIONS; r++) {
            if (r->roam) {
                read_randomly(r->start, r->pages * PAGE_BYTES, ROAM_READS);
            }
            if (r->hot) {
                read_region(r);
            }
            if (r->hot && r->stir) {
                stir_region(r);
            }
        }
        pthread_mutex_unlock(&regions_lock);
        usleep(READ_PAUSE_US);
    }
    return NULL;
}

static void *churn(void *loop)
{
    for (uint64_t seed = 1000; ((Loop *)loop)->on; seed++) {
        Region region = {
            .start = map_frames(CHURN_BYTES, MADV_HUGEPAGE),
            .pages = CHURN_BYTES / PAGE_BYTES,
            .seed = seed,
        };

        fill(&region, 0, region.pages);
        verify(&region);
        munmap(region.start, CHURN_BYTES);
    }
    return NULL;
}

/* Always at one address, so that only its pages tell it from a lasting heap */
static void *touch_once(void *loop)
{
    Region region = {
        .start = map_frames(CHURN_BYTES, MADV_NORMAL),
        .pages = CHURN_BYTES / PAGE_BYTES,
    };
    int pagemap = pagemap_open("self");

    for (; ((Loop *)loop)->on; once_laps++) {
        fill(&region, 0, region.pages);
        usleep(ONCE_HOLD_US);
        for (uint64_t at = 0; at < CHURN_BYTES; at += FRAME_BYTES) {
            once_huge_pages +=
                pagemap_is_huge(pagemap, (uintptr_t)region.start + at);
        }
        if (mmap(region.start, CHURN_BYTES, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
                 0) == MAP_FAILED) {
            err(1, "mmap");
        }
    }
    close(pagemap);
    munmap(region.start, CHURN_BYTES);
    return NULL;
}

static void *pulse(void *loop)
{
    while (((Loop *)loop)->on) {
        munmap(mmap(NULL, PULSE_BYTES, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0),
               PULSE_BYTES);
        usleep(PULSE_PAUSE_US);
    }
    return NULL;
}

/* Each call goes over many page tables, with the lock held for writing. */
static void *contend(void *loop)
{
    uint8_t *start = map_frames(CONTENDED_BYTES, MADV_NOHUGEPAGE);

    for (uint64_t at = 0; at < CONTENDED_BYTES; at += PAGE_BYTES) {
        (void)*(volatile uint8_t *)(start + at);
    }
    for (int write = 0; ((Loop *)loop)->on; write ^= PROT_WRITE) {
        mprotect(start, CONTENDED_BYTES, PROT_READ | write);
    }
    munmap(start, CONTENDED_BYTES);
    return NULL;
}

static void set_loop(Loop *loop, bool on)
{
    if (atomic_exchange(&loop->on, on) == on) {
        return;
    }
    if (on) {
        pthread_create(&loop->thread, NULL, loop->func, loop);
    } else {
        pthread_join(loop->thread, NULL);
    }
}

static const char *next_word(void)
{
    const char *word = strtok(NULL, " \n");

    return word ? word : "";
}

/* The empty name finds a free slot. */
static Region *find(const char *name)
{
    for (Region *region = regions; region < regions + MAX_REGIONS; region++) {
        if (!strcmp(region->name, name)) {
            return region;
        }
    }
    errx(1, "no region '%s'", name);
}

static int advice_for(const char *kind)
{
    if (!strncmp(kind, "plain", strlen("plain"))) {
        return MADV_NORMAL;
    }
    return strncmp(kind, "base", strlen("base")) ? MADV_HUGEPAGE :
                                                   MADV_NOHUGEPAGE;
}

static void advise(const Region *region, int advice)
{
    if (madvise(region->start, region->pages * PAGE_BYTES, advice)) {
        err(1, "madvise");
    }
}

static void allocate(void)
{
    static uint64_t seed;
    Region *added[MAX_REGIONS];
    uint64_t turns = MIN_FILL_TURNS;
    size_t count = 0;

    for (const char *name = next_word(); *name; name = next_word()) {
        uint64_t bytes = strtoull(next_word(), NULL, 10) << 20;
        const char *kind = next_word(), *share = strchr(kind, '/');
        Region *region = added[count++] = find("");

        snprintf(region->name, sizeof(region->name), "%s", name);
        region->start = map_frames(bytes, advice_for(kind));
        region->holes = share ? FRAME_PAGES - strtoull(share + 1, NULL, 10) : 0;
        region->pages = bytes / PAGE_BYTES;
        region->seed = ++seed;
        region->twins = strstr(kind, "twins");
        turns = bytes / FRAME_BYTES > turns ? bytes / FRAME_BYTES : turns;
    }
    for (uint64_t turn = 0; turn < turns; turn++) {
        for (size_t i = 0; i < count; i++) {
            fill(added[i], added[i]->pages * turn / turns,
                 added[i]->pages * (turn + 1) / turns);
        }
    }
}

static void set_hot(Region *region, bool hot)
{
    pthread_mutex_lock(&regions_lock);
    region->hot = hot;
    pthread_mutex_unlock(&regions_lock);
}

static void discard(Region *region)
{
    set_hot(region, false);
    region->holes = FRAME_PAGES;
    advise(region, MADV_DONTNEED);
}

static void thin(Region *region)
{
    uint64_t kept = strtoull(next_word(), NULL, 10);
    const char *how = next_word();
    int advice = strcmp(how, "lazy") ? MADV_DONTNEED : MADV_FREE;

    pthread_mutex_lock(&regions_lock);
    region->holes = FRAME_PAGES - kept;
    region->lazy = advice == MADV_FREE;
    pthread_mutex_unlock(&regions_lock);
    for (uint64_t page = kept; page < region->pages; page += FRAME_PAGES) {
        void *start = page_words(region, page);
        size_t bytes = region->holes * PAGE_BYTES;

        if (strcmp(how, "unmap") ? madvise(start, bytes, advice) :
                                   munmap(start, bytes)) {
            err(1, "thin");
        }
    }
}

static void sift(Region *region)
{
    pthread_mutex_lock(&regions_lock);
    region->sieve = strtoull(next_word(), NULL, 10);
    pthread_mutex_unlock(&regions_lock);
    for (uint64_t page = 0; page < region->pages; page += region->sieve) {
        if (madvise(page_words(region, page + 1),
                    (region->sieve - 1) * PAGE_BYTES, MADV_DONTNEED)) {
            err(1, "sift");
        }
    }
}

static void snapshot(const Region *region)
{
    pid_t child = fork();

    if (child < 0) {
        err(1, "fork");
    }
    if (!child) {
        pause();
        _exit(0);
    }
    for (uint64_t page = 0; page < region->pages; page += FRAME_PAGES) {
        volatile uint64_t *word = page_words(region, page);

        *word = first_word(region, page);
    }
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
}

static void interleave(void)
{
    unsigned long nodes = 0x3;

    if (syscall(SYS_set_mempolicy, MPOL_INTERLEAVE, &nodes, 8)) {
        err(1, "set_mempolicy");
    }
}

static void pin_for_dma(const Region *region)
{
    struct iovec buffer = { region->start, region->pages * PAGE_BYTES };
    struct io_uring_params params = { 0 };
    long ring = syscall(SYS_io_uring_setup, 1, &params);

    if (ring < 0 || syscall(SYS_io_uring_register, ring,
                            IORING_REGISTER_BUFFERS, &buffer, 1)) {
        err(1, "io_uring");
    }
}

static void nest(void)
{
    int kvm = open("/dev/kvm", O_RDWR);

    if (kvm < 0 || ioctl(kvm, KVM_CREATE_VM, 0) < 0) {
        err(1, "/dev/kvm");
    }
    close(kvm);
}

static void touch(const Region *region)
{
    for (uint64_t page = 0; page < region->pages; page++) {
        (void)*(volatile uint64_t *)page_words(region, page);
    }
}

static void lock(const Region *region)
{
    if (mlock(region->start, region->pages * PAGE_BYTES)) {
        err(1, "mlock");
    }
}

/* The pipe holds one page of each 2 MiB. */
static void pin(const Region *region)
{
    int ends[2];

    if (pipe(ends) || fcntl(ends[1], F_SETPIPE_SZ,
                            region->pages / FRAME_PAGES * PAGE_BYTES) < 0) {
        err(1, "pipe");
    }
    for (uint64_t page = 0; page < region->pages; page += FRAME_PAGES) {
        struct iovec piece = { page_words(region, page), PAGE_BYTES };

        if (vmsplice(ends[1], &piece, 1, 0) < 0) {
            err(1, "vmsplice");
        }
    }
}

static void release(Region *region)
{
    pthread_mutex_lock(&regions_lock);
    munmap(region->start, region->pages * PAGE_BYTES);
    *region = (Region){ 0 };
    pthread_mutex_unlock(&regions_lock);
}

static void print_frames(const Region *region)
{
    int pagemap = pagemap_open("self");

    for (uint64_t page = 0; page < region->pages; page += FRAME_PAGES) {
        uintptr_t address = (uintptr_t)page_words(region, page);
        uint64_t pfn = pagemap_pfn(pagemap, address);

        if (pfn && pagemap_is_huge(pagemap, address)) {
            printf(" %lu", pfn / FRAME_PAGES);
        } else {
            printf(" -");
        }
    }
    close(pagemap);
}

static uint64_t zero_page_pfn(void)
{
    int pagemap = pagemap_open("self");
    uint8_t *blank = map_frames(FRAME_BYTES, MADV_NOHUGEPAGE);
    uint64_t pfn;

    (void)*(volatile uint8_t *)blank;
    pfn = pagemap_pfn(pagemap, (uintptr_t)blank);
    munmap(blank, FRAME_BYTES);
    close(pagemap);
    return pfn;
}

/* A page that a split has replaced with the zero page does not count. */
static void print_pages(const Region *region)
{
    int pagemap = pagemap_open("self");
    uint64_t zero_pfn = zero_page_pfn();

    for (uint64_t page = 0; page < region->pages;) {
        unsigned present = 0;

        do {
            uint64_t pfn =
                pagemap_pfn(pagemap, (uintptr_t)page_words(region, page));

            present += pfn && pfn != zero_pfn;
        } while (++page % FRAME_PAGES);
        printf(" %u", present);
    }
    close(pagemap);
}

/*
 * The range's frame if it is huge, else - if its last page is present, else .
 */
static void print_range(int pagemap, uintptr_t address)
{
    if (!pagemap_pfn(pagemap, address + FRAME_BYTES - PAGE_BYTES)) {
        printf(" .");
    } else if (pagemap_is_huge(pagemap, address)) {
        printf(" %lu", pagemap_pfn(pagemap, address) / FRAME_PAGES);
    } else {
        printf(" -");
    }
}

static void peek(void)
{
    int pagemap = pagemap_open(next_word());
    uintptr_t start = strtoull(next_word(), NULL, 10);
    uintptr_t end = strtoull(next_word(), NULL, 10);

    for (; start < end; start += FRAME_BYTES) {
        print_range(pagemap, start);
    }
    close(pagemap);
}

static void run(const char *command)
{
    static Loop churning = { .func = churn }, touching = { .func = touch_once };
    static Loop contending = { .func = contend }, pulsing = { .func = pulse };

    if (!strcmp(command, "alloc")) {
        allocate();
    } else if (!strcmp(command, "hot") || !strcmp(command, "cold")) {
        set_hot(find(next_word()), !strcmp(command, "hot"));
    } else if (!strcmp(command, "busy")) {
        Region *region = find(next_word());

        region->busy_pages = strtoul(next_word(), NULL, 10) ?: BUSY_PAGES;
        region->first_busy_page = strtoul(next_word(), NULL, 10);
        set_hot(region, true);
    } else if (!strcmp(command, "stir")) {
        find(next_word())->stir = true;
    } else if (!strcmp(command, "sift")) {
        sift(find(next_word()));
    } else if (!strcmp(command, "stall")) {
        printf(" %lu", atomic_exchange(&longest_stall, 1));
    } else if (!strcmp(command, "roam")) {
        find(next_word())->roam = true;
    } else if (!strcmp(command, "speed")) {
        const Region *region = find(next_word());

        print_read_speed(region->start, region->pages * PAGE_BYTES,
                         strtoull(next_word(), NULL, 10));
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
        thin(find(next_word()));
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
        peek();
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
