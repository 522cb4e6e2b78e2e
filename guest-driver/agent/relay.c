/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The relay: passes messages between the module and the host's serial port, by
 * docs/reference/port-protocol.md. The module serves only while a host is
 * connected.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/random.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "commands.h"
#include "lib/port.h"
#include "system.h"
#include "virtio_hugepage_agent.h"

#define RELAY_PATH "/dev/" VH_RELAY_DEVICE
#define PORT_PATH "/dev/virtio-ports/" VH_PORT_NAME
/* poll() cannot wait for a host to connect, so retry, ever more rarely. */
#define MIN_RETRY_MS 1000
#define MAX_RETRY_MS 8000

typedef struct Relay {
    int signal_fd;
    int port_fd;
    int module_fd;
    struct vh_relay_driver driver;
    VhpPort port;
    /* A message of the host's, for which the module has no room yet */
    VhpPacket held;
    bool holding;
    int64_t alive_at_ms;
    bool pinged; /* in this session */
} Relay;

typedef enum Outcome {
    GO_ON,
    HOST_GONE,
    DEVICE_CAME,
    PORT_GONE,
    STOPPED,
    FAILED,
} Outcome;

/* Looks at errno, after a call on the module has failed. */
static Outcome module_failed(void)
{
    if (errno == EAGAIN) {
        return GO_ON;
    }
    if (errno == ENODEV || errno == EBUSY) {
        return DEVICE_CAME;
    }
    warnx("cannot use " RELAY_PATH ": %s",
          errno == ENOENT ? "the virtio_hugepage module is not loaded, or is "
                            "too old for a relay" :
          errno == EPROTO ? "the host has broken the protocol" :
                            strerror(errno));
    return FAILED;
}

static Outcome port_failed(void)
{
    return errno == EAGAIN ? GO_ON : PORT_GONE;
}

static void begin_session(Relay *relay)
{
    struct vh_port_hello hello = {
        .features = GUINT64_TO_LE(relay->driver.features),
        .frame_shift = GUINT32_TO_LE(relay->driver.frame_shift),
    };
    uint64_t session;

    /* It must only differ from the last, so it need not wait for entropy. */
    if (getrandom(&session, sizeof(session), GRND_INSECURE) < 0) {
        err(EXIT_FAILURE, "getrandom");
    }
    relay->pinged = false;
    relay->alive_at_ms = system_now_ms() + VH_PORT_ALIVE_MS;
    vhp_port_set_session(&relay->port, session | 1);
    vhp_port_send(&relay->port, VH_PORT_HELLO, &hello, sizeof(hello));
}

/* Returns whether the packet is for the module. */
static bool sort_packet(Relay *relay, const VhpPacket *packet)
{
    /* Answer even a host that does not know the session. It will end it. */
    if (packet->type == VH_PORT_PING) {
        relay->pinged = packet->session == relay->port.session;
        relay->alive_at_ms = 0;
    }
    if (packet->session != relay->port.session) {
        return false;
    }
    if (packet->type == VH_PORT_END || !vhp_port_accept(&relay->port, packet)) {
        begin_session(relay);
        return false;
    }
    return packet->type == VH_PORT_MESSAGE && packet->size;
}

static Outcome pass_to_module(Relay *relay)
{
    while (relay->holding || vhp_port_next(&relay->port, &relay->held)) {
        relay->holding = relay->holding || sort_packet(relay, &relay->held);
        if (relay->holding &&
            write(relay->module_fd, relay->held.body, relay->held.size) < 0) {
            return module_failed();
        }
        relay->holding = false;
    }
    return GO_ON;
}

static Outcome read_port(Relay *relay)
{
    uint8_t data[VHP_PORT_MAX_LINE];
    ssize_t size = read(relay->port_fd, data, sizeof(data));

    if (size <= 0) {
        return size ? port_failed() : HOST_GONE;
    }
    g_byte_array_append(relay->port.received, data, size);
    return GO_ON;
}

static Outcome read_module(Relay *relay)
{
    struct virtio_hugepage_msg message;
    ssize_t size = read(relay->module_fd, &message, sizeof(message));

    if (size < 0) {
        return module_failed();
    }
    vhp_port_send(&relay->port, VH_PORT_MESSAGE, &message, size);
    return GO_ON;
}

static Outcome write_port(Relay *relay)
{
    GByteArray *unsent = relay->port.unsent;
    ssize_t size =
        unsent->len ? write(relay->port_fd, unsent->data, unsent->len) : 0;

    g_byte_array_remove_range(unsent, 0, MAX(size, 0));
    return size < 0 ? port_failed() : GO_ON;
}

/* Either side is read only when what it gave last has gone on. */
static Outcome relay_once(Relay *relay)
{
    bool sending = relay->port.unsent->len;
    struct pollfd watches[] = {
        { relay->signal_fd, POLLIN, 0 },
        { relay->port_fd,
          (short)((relay->holding ? 0 : POLLIN) | (sending ? POLLOUT : 0)), 0 },
        { relay->module_fd,
          (short)((sending ? 0 : POLLIN) | (relay->holding ? POLLOUT : 0)), 0 },
    };
    Outcome outcome = GO_ON;

    poll(watches, G_N_ELEMENTS(watches),
         (int)MAX(relay->alive_at_ms - system_now_ms(), 0));
    if (watches[0].revents) {
        return STOPPED;
    }
    if (watches[1].revents & ~POLLOUT) {
        outcome = read_port(relay);
    }
    if (!outcome && watches[2].revents & ~POLLOUT) {
        outcome = read_module(relay);
    }
    outcome = outcome ?: pass_to_module(relay);
    if (system_now_ms() >= relay->alive_at_ms) {
        relay->alive_at_ms =
            system_now_ms() +
            (relay->pinged ? VH_PORT_PINGED_ALIVE_MS : VH_PORT_ALIVE_MS);
        if (!relay->port.unsent->len) {
            vhp_port_send(&relay->port, VH_PORT_ALIVE, NULL, 0);
        }
    }
    return outcome ?: write_port(relay);
}

static Outcome serve_host(Relay *relay)
{
    Outcome outcome = GO_ON;

    relay->module_fd = open(RELAY_PATH, O_RDWR | O_CLOEXEC);
    if (relay->module_fd < 0) {
        return module_failed();
    }
    if (ioctl(relay->module_fd, VH_RELAY_START, &relay->driver)) {
        outcome = module_failed();
    } else {
        warnx("relaying for the host");
        vhp_port_init(&relay->port);
        relay->holding = false;
        begin_session(relay);
        while (!outcome) {
            outcome = relay_once(relay);
        }
        /* If this is lost, the host notices the silence. */
        vhp_port_send_end(&relay->port, relay->port.session);
        write_port(relay);
        vhp_port_clear(&relay->port);
    }
    close(relay->module_fd);
    return outcome;
}

static bool polls(int fd, short event, int timeout_ms)
{
    struct pollfd watch = { fd, event, 0 };

    return poll(&watch, 1, timeout_ms) > 0 && watch.revents & event;
}

/* The port is opened anew each time: a sleep of the guest unplugs it. */
static Outcome try_port(Relay *relay, const char *path)
{
    Outcome outcome;

    relay->port_fd = open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (relay->port_fd < 0) {
        if (errno == ENOENT || errno == ENXIO || errno == ENODEV) {
            return PORT_GONE;
        }
        warn("cannot open %s", path);
        return FAILED;
    }
    outcome = polls(relay->port_fd, POLLHUP, 0) ? HOST_GONE : serve_host(relay);
    close(relay->port_fd);
    return outcome;
}

int command_relay(const char *port_path)
{
    static const char *const reasons[] = {
        [HOST_GONE] = "nothing on the host is connected to the port",
        [DEVICE_CAME] = "the module has a device, or another relay",
        [PORT_GONE] = "the VM has no port named " VH_PORT_NAME,
    };
    int retry_ms = MIN_RETRY_MS;
    Outcome told = GO_ON;
    Relay relay = { 0 };
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    relay.signal_fd = signalfd(-1, &signals, SFD_CLOEXEC);

    do {
        Outcome outcome = try_port(&relay, port_path ?: PORT_PATH);

        if (outcome == STOPPED || outcome == FAILED) {
            return outcome == FAILED ? EXIT_FAILURE : EXIT_SUCCESS;
        }
        if (outcome != told || relay.port.session) {
            warnx("waiting: %s", reasons[outcome]);
            retry_ms = MIN_RETRY_MS;
        } else {
            retry_ms = MIN(2 * retry_ms, MAX_RETRY_MS);
        }
        told = outcome;
        relay.port.session = 0;
    } while (!polls(relay.signal_fd, POLLIN, retry_ms));
    return EXIT_SUCCESS;
}
