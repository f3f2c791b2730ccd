/* benchd's worker for phones and boards: `benchd-worker LOCK_FILE [LABEL]`. wire.h describes what it is told.
 * The label only tells its processes from another worker's in a list of processes.
 *
 * It ends when its standard input closes, or stays silent for too long. Its children die with it.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "queue.h"
#include "supervisor.h"

#define BILLION UINT64_C(1000000000)
/* It fits a 32-bit time_t. */
#define LONGEST_WAIT_NS (3600 * BILLION)
#define FIRST_PATIENCE_S 60
/* Past this, the children wait for the link. */
#define MOST_UNSENT_BYTES (8 << 20)
#define LINK_ENDS 2

static struct pollfd watch(int descriptor, bool reads, bool writes) {
    short events = (short)((reads ? POLLIN : 0) | (writes ? POLLOUT : 0));
    return (struct pollfd){events ? descriptor : -1, events, 0};
}

static bool is_readable(struct pollfd watched) { return watched.revents & ~POLLOUT; }

/* Not poll, which rounds a timeout up to whole milliseconds. */
static void wait_for(struct pollfd *watched, nfds_t count) {
    uint64_t wake_ns = queue_wake_ns(), now = now_ns(), left_ns = wake_ns > now ? wake_ns - now : 0;
    if (left_ns > LONGEST_WAIT_NS) left_ns = LONGEST_WAIT_NS;
    struct timespec left = {(time_t)(left_ns / BILLION), (long)(left_ns % BILLION)};
    ppoll(watched, count, wake_ns == UINT64_MAX ? NULL : &left, NULL);
}

/* Returns false once the link has closed. */
static bool step(void) {
    struct pollfd watched[LINK_ENDS + 2 * MAX_CHILDREN] = {
        watch(STDIN_FILENO, true, false), watch(STDOUT_FILENO, false, buffer_size(&supervisor.out))};
    uint32_t ids[MAX_CHILDREN], count = 0;
    bool has_room = buffer_size(&supervisor.out) < MOST_UNSENT_BYTES;
    for (uint32_t id = 1; id <= MAX_CHILDREN; id++) {
        const Child *child = &supervisor.children[id];
        if (!child->process.pid) continue;
        watched[LINK_ENDS + 2 * count] = watch(child->process.log, has_room, false);
        watched[LINK_ENDS + 2 * count + 1] = watch(child->process.channel, has_room, buffer_size(&child->out));
        ids[count++] = id;
    }
    wait_for(watched, LINK_ENDS + 2 * count);

    for (uint32_t at = 0; at < count; at++) {
        if (is_readable(watched[LINK_ENDS + 2 * at])) hear_log(ids[at]);
        if (is_readable(watched[LINK_ENDS + 2 * at + 1])) hear_child(ids[at]);
    }
    if (is_readable(watched[0])) {
        if (!read_some(STDIN_FILENO, &supervisor.in)) return false;
        end_after(supervisor.patience_s);
        take_commands();
    }
    advance_tasks();
    for (uint32_t id = 1; id <= MAX_CHILDREN; id++) {
        Child *child = &supervisor.children[id];
        if (buffer_size(&child->out)) write_some(child->process.channel, &child->out);
    }
    return !buffer_size(&supervisor.out) || write_some(STDOUT_FILENO, &supervisor.out);
}

int main(int count, char **arguments) {
    if (count != 2 && count != 3) die("usage: benchd-worker LOCK_FILE [LABEL]");
    supervisor.lock_path = arguments[1];
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL); /* What started it may have blocked the alarm. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGALRM, SIG_DFL);
    signal(SIGCHLD, SIG_DFL);
    end_after(supervisor.patience_s = FIRST_PATIENCE_S);
    prctl(PR_SET_TIMERSLACK, 1UL);
    fcntl(STDOUT_FILENO, F_SETFL, fcntl(STDOUT_FILENO, F_GETFL) | O_NONBLOCK);
    put(&supervisor.out, GREETING, strlen(GREETING));
    while (step()) continue;
    shut_down();
    return 0;
}
