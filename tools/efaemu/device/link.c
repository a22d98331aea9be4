/*
 * Links between hosts: Unix sockets in the network's folder. Hosts share no
 * memory and no lock, and nothing here blocks, so a host that is killed or
 * suspended holds up only the traffic that is meant for it.
 */
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "emu.h"

enum {
	LOOPBACK_WINDOW = 512 << 10, /* what is copied in one hold of the lock */
	SOCKET_WINDOW = 8 << 20,     /* a time slice's worth, for hosts that take turns on a core */
	READ_SIZE = 512 << 10,
	EVENT_BATCH = 32,
};

static int folder, listener, poller;
static struct link *outgoing[MAX_HOSTS], *loopback;
static struct list links = {&links, &links};

/* The folder goes by its descriptor, since its path may be too long for a socket address. */
static struct sockaddr_un host_address(unsigned host)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/host-%u.socket", folder, host);
	return address;
}

static int new_socket(void)
{
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0)
		fatal("create a socket");
	return fd;
}

static void watch(int operation, int fd, uint32_t events, struct link *link)
{
	if (epoll_ctl(poller, operation, fd, &(struct epoll_event){.events = events, .data.ptr = link}))
		fatal("watch a socket");
}

static struct link *add_link(int fd, int host)
{
	struct link *link = allocate(sizeof *link);
	link->fd = fd;
	link->host = host;
	link->window = fd < 0 ? LOOPBACK_WINDOW : SOCKET_WINDOW;
	list_init(&link->ready);
	list_append(&links, &link->all);
	if (host >= 0)
		outgoing[host] = link;
	if (fd >= 0) {
		setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){SOCKET_WINDOW}, sizeof(int));
		watch(EPOLL_CTL_ADD, fd, EPOLLIN, link);
	}
	return link;
}

static void drop_link(struct link *link)
{
	if (link->host >= 0) {
		outgoing[link->host] = NULL;
		initiator_lose(link);
	}
	/* Closing is not enough: a child between fork and exec has the socket open too. */
	watch(EPOLL_CTL_DEL, link->fd, 0, NULL);
	close(link->fd);
	list_remove(&link->all);
	free(link->in.data);
	free(link->out.data);
	free(link->flights.data);
	free(link);
}

/* Takes the lowest number that no living process holds, so that a restarted peer gets its old GIDs. */
static unsigned claim_host(void)
{
	for (unsigned host = 0; host < MAX_HOSTS; host++) {
		char name[32];
		snprintf(name, sizeof name, "host-%u.lock", host);
		int fd = openat(folder, name, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
		if (fd < 0)
			break;
		if (!flock(fd, LOCK_EX | LOCK_NB))
			return host;
		close(fd);
	}
	fatal("claim a host number");
}

unsigned links_open(int dir)
{
	folder = dir;
	unsigned host = claim_host();
	struct sockaddr_un address = host_address(host);
	unlink(address.sun_path);
	listener = new_socket();
	poller = epoll_create1(EPOLL_CLOEXEC);
	if (poller < 0 || bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, MAX_HOSTS))
		fatal("listen for other hosts");
	watch(EPOLL_CTL_ADD, listener, EPOLLIN, NULL);
	loopback = add_link(-1, host);
	return host;
}

int links_fd(void) { return poller; }

/* Other links go on when their sockets say so. */
bool links_busy(void) { return !list_empty(&loopback->ready); }

struct link *link_to(port_t port)
{
	unsigned host = port / MAX_DEVICES;
	if (outgoing[host])
		return outgoing[host];
	struct sockaddr_un address = host_address(host);
	int fd = new_socket();
	if (!connect(fd, (struct sockaddr *)&address, sizeof address))
		return add_link(fd, host);
	close(fd);
	return NULL;
}

static void accept_host(void)
{
	int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	if (fd >= 0)
		add_link(fd, -1);
	else if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED)
		fatal("accept a host");
}

static void receive(struct link *link)
{
	ssize_t n = recv(link->fd, buffer_reserve(&link->in, READ_SIZE), READ_SIZE, 0);
	if (n < 0 && (errno == EAGAIN || errno == EINTR))
		return;
	if (n <= 0) {
		drop_link(link);
		return;
	}
	link->in.tail += n;
	if (link->host >= 0)
		initiator_take_answers(link);
	else
		responder_serve(&link->in, &link->out);
}

/* A broken socket is left for receive to find, after what the peer sent before it went. */
static void flush(struct link *link)
{
	if (buffer_length(&link->out)) {
		ssize_t n = send(link->fd, buffer_front(&link->out), buffer_length(&link->out), MSG_NOSIGNAL);
		if (n > 0)
			buffer_consume(&link->out, n);
	}
	bool awaits_room = buffer_length(&link->out);
	if (awaits_room != link->awaits_room)
		watch(EPOLL_CTL_MOD, link->fd, awaits_room ? EPOLLIN | EPOLLOUT : EPOLLIN, link);
	link->awaits_room = awaits_room;
}

void links_progress(void)
{
	struct epoll_event events[EVENT_BATCH];
	int n = epoll_wait(poller, events, EVENT_BATCH, 0);
	for (int i = 0; i < n; i++) {
		if (!events[i].data.ptr)
			accept_host();
		else if (events[i].events & ~EPOLLOUT)
			receive(events[i].data.ptr);
	}
	LIST_EACH(node, &links) {
		struct link *link = OWNER(node, struct link, all);
		initiator_transmit(link);
		if (link == loopback) {
			responder_serve(&link->out, &link->in);
			initiator_take_answers(link);
		} else {
			flush(link);
		}
	}
}
