#include "pair.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../fabric/program.h"

static void on_terminate(int signal)
{
	(void)signal;
	_exit(1);
}

/* Goes by way of SIGTERM, on which shm removes its file from /dev/shm and then calls on_terminate. */
static void give_up(const char *message)
{
	(void)!write(STDERR_FILENO, message, strlen(message));
	raise(SIGTERM);
}

static void on_timeout(int signal)
{
	(void)signal;
	give_up("weft-baseline: timed out\n");
}

static void on_target_exit(int signal, siginfo_t *info, void *context)
{
	(void)signal, (void)context;
	if (info->si_code != CLD_EXITED || info->si_status != 0)
		give_up("weft-baseline: the target process failed\n");
}

static void meet(struct pair *pair, bool polling)
{
	unsigned meeting = ++pair->own->meetings;
	while (pair->other->meetings < meeting) {
		if (polling)
			link_poll(&pair->link);
		else
			sched_yield();
	}
}

void pair_meet(struct pair *pair) { meet(pair, true); }

void pair_part(struct pair *pair) { meet(pair, false); }

void pair_start(struct pair *pair, const char *provider, enum fi_ep_type type, unsigned timeout_s)
{
	struct notice *notices = mmap(NULL, 2 * sizeof *notices, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (notices == MAP_FAILED)
		die("mmap: %s", strerror(errno));
	sigaction(SIGCHLD, &(struct sigaction){ .sa_sigaction = on_target_exit, .sa_flags = SA_SIGINFO | SA_NOCLDSTOP | SA_RESTART }, NULL);
	signal(SIGALRM, on_timeout);
	signal(SIGTERM, on_terminate);

	pid_t parent = getpid(), child = fork();
	if (child < 0)
		die("fork: %s", strerror(errno));
	pair->initiator = child > 0;
	if (pair->initiator) {
		alarm(timeout_s);
		/* Under Yama, shm's target could not otherwise copy straight from its parent's memory. */
		prctl(PR_SET_PTRACER, child);
	} else if (prctl(PR_SET_PDEATHSIG, SIGTERM) || getppid() != parent) {
		die("the initiator process has gone");
	}
	pair->own = &notices[pair->initiator];
	pair->other = &notices[!pair->initiator];

	pair->own->address = link_open(&pair->link, provider, type);
	meet(pair, false);
	link_join(&pair->link, &pair->other->address, pair->initiator);
	meet(pair, false);
}

void pair_finish(struct pair *pair)
{
	if (!pair->initiator)
		exit(0);
	int status;
	if (wait(&status) < 0 || status != 0)
		die("the target process failed");
}
