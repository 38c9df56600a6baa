/*
 * Preloaded into the servers of dev/test --coverage.  An immediate shutdown,
 * or a crash of one process, ends the others with _exit(), which would lose
 * their line counts.
 */
#include <signal.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <gcov.h>

/* Writes the counts of every library, with no signal to cut a file short. */
__attribute__((destructor)) static void
write_counts(void)
{
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	__gcov_dump();
}

void
_exit(int status)
{
	write_counts();
	for (;;)
		syscall(SYS_exit_group, status);
}
