/*
 * faults.c
 *		Failures for a test's own server, which loads this with LD_PRELOAD.
 *
 * The test steers it through files in the directory $FAULTS:
 *
 * synced/DB_FILE	receives a copy of each relation file as it is synced, which is
 *					all that a power cut would leave of it
 * past				a process that starts while it exists has a clock an hour behind
 * full				while it exists, relation files cannot grow
 * kill.PID			holds a number N: that process is killed at the Nth of its steps,
 *					which are each sync, each truncation, and every
 *					hundredth write to a relation file
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <unistd.h>

#define WRITES_PER_STEP 100

#define NEXT(function) ((__typeof__(&(function))) dlsym(RTLD_NEXT, #function))

static bool
is_set(const char *name)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", getenv("FAULTS"), name);
	return access(path, F_OK) == 0;
}

int
gettimeofday(struct timeval *restrict tv, void *restrict tz)
{
	static __typeof__(&gettimeofday) next;
	static pid_t process;
	static bool past;
	int result;

	if (!next || process != getpid())
	{
		process = getpid();
		next = NEXT(gettimeofday);
		past = is_set("past");
	}
	result = next(tv, tz);
	tv->tv_sec -= past ? 3600 : 0;
	return result;
}

static void
step(void)
{
	static long steps;
	char path[PATH_MAX];
	char text[16] = {0};
	int fd;

	snprintf(path, sizeof(path), "%s/kill.%d", getenv("FAULTS"), getpid());
	fd = open(path, O_RDONLY);
	if (fd < 0)
		return;
	if (read(fd, text, sizeof(text) - 1) > 0 && ++steps == strtol(text, NULL, 10))
	{
		unlink(path);
		raise(SIGKILL);
	}
	close(fd);
}

/* The "DB/FILE" of a relation file of the default tablespace, or else NULL. */
static char *
relation_file(int fd, char path[PATH_MAX], struct stat *status)
{
	char link[32];
	ssize_t length;
	char *name;

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	length = readlink(link, path, PATH_MAX - 1);
	if (length < 0 || fstat(fd, status) != 0 || !S_ISREG(status->st_mode))
		return NULL;
	path[length] = '\0';
	name = strstr(path, "/base/");
	return name && !strstr(name, "pgsql_tmp") ? name + strlen("/base/") : NULL;
}

static void
keep_synced_copy(int fd)
{
	char path[PATH_MAX];
	char copy[PATH_MAX];
	char partial[PATH_MAX];
	char bytes[1 << 16];
	struct stat status;
	char *name = relation_file(fd, path, &status);
	int from = name ? open(path, O_RDONLY) : -1;
	int to;
	ssize_t size;

	if (from < 0)
		return;
	*strchr(name, '/') = '_';
	snprintf(copy, sizeof(copy), "%s/synced/%s", getenv("FAULTS"), name);
	snprintf(partial, sizeof(partial), "%s/partial.%d", getenv("FAULTS"), getpid());
	to = open(partial, O_WRONLY | O_CREAT | O_TRUNC, 0600);
	while ((size = read(from, bytes, sizeof(bytes))) > 0)
		if (write(to, bytes, size) != size)
			abort();
	close(from);
	close(to);
	if (rename(partial, copy) != 0)
		abort();
}

/* No real sync is needed: the machine stays up. */
int
fsync(int fd)
{
	step();
	keep_synced_copy(fd);
	return 0;
}

int
fdatasync(int fildes)
{
	return fsync(fildes);
}

int
truncate(const char *file, off_t length)
{
	int result = NEXT(truncate)(file, length);
	int error = errno;

	if (result == 0)
		step();
	errno = error;
	return result;
}

static bool
write_fails(int fd, off_t offset)
{
	static long writes;
	char path[PATH_MAX];
	struct stat status;

	if (!relation_file(fd, path, &status))
		return false;
	if (++writes % WRITES_PER_STEP == 0)
		step();
	if (offset < status.st_size || !is_set("full"))
		return false;
	errno = ENOSPC;
	return true;
}

ssize_t
pwrite(int fd, const void *buf, size_t n, off_t offset)
{
	return write_fails(fd, offset) ? -1 : NEXT(pwrite)(fd, buf, n, offset);
}

ssize_t
pwritev(int fd, const struct iovec *iovec, int count, off_t offset)
{
	return write_fails(fd, offset) ? -1 : NEXT(pwritev)(fd, iovec, count, offset);
}
