# A server that can be killed, lose its unsynced writes, fill its disk or run late.
# test/lib/faults.c does the part inside the server.
package FaultyServer;

use strict;
use warnings;

use Carp;
use File::Copy;
use PostgreSQL::Test::Utils;
use Time::HiRes 'usleep';

# Takes a node that has never run, and starts it.
sub new
{
	my ($class, $node) = @_;
	my $self = bless { node => $node, dir => $node->basedir . '/faults' }, $class;
	mkdir $_ or croak "$_: $!" for $self->{dir}, "$self->{dir}/synced";
	system_or_bail(qw(cc -shared -fPIC -O1 -D_GNU_SOURCE test/lib/faults.c -ldl -o),
		"$self->{dir}/faults.so");
	$node->append_conf('postgresql.conf', 'fsync = on');
	$self->start;
	return $self;
}

sub start
{
	my ($self) = @_;
	local $ENV{FAULTS} = $self->{dir};
	local $ENV{LD_PRELOAD} = join q{ }, $ENV{LD_PRELOAD} // (),
	  "$self->{dir}/faults.so";
	return $self->{node}->start;
}

sub _is_alive
{
	my ($pid) = @_;
	return (eval { slurp_file("/proc/$pid/stat") } // q{}) =~ /\)[ ][^Z]/x;
}

sub _postmaster { return shift->{node}{_pid}; }

# Waits for the server to go down, as it does when any of its processes is killed.
sub await_crash
{
	my ($self) = @_;
	usleep(10_000) while _is_alive($self->_postmaster);
	unlink $self->{node}->data_dir . '/postmaster.pid',
	  $self->{node}->host . '/.s.PGSQL.' . $self->{node}->port . '.lock';
	$self->{node}{_pid} = undef;
	return;
}

# kill -9 of one process. It may be exiting anyway, so the server is told to go too.
sub kill_one
{
	my ($self, $pid) = @_;
	kill 'KILL', $pid;
	kill 'QUIT', $self->_postmaster;
	return $self->await_crash;
}

# kill -9 of the postmaster and all its children.
sub kill_all
{
	my ($self) = @_;
	my $postmaster = $self->_postmaster;
	kill 'STOP', $postmaster;
	my @children = map { m{^/proc/(\d+)}x } grep {
		(eval { slurp_file($_) } // q{}) =~ /\)[ ]\S[ ]$postmaster[ ]/x
	} glob '/proc/[0-9]*/stat';
	kill 'KILL', @children, $postmaster;
	usleep(10_000) while grep { _is_alive($_) } @children;
	return $self->await_crash;
}

# After a crash: leave of each user's relation file only what was synced.
sub lose_unsynced_writes
{
	my ($self) = @_;
	for my $file (glob $self->{node}->data_dir . '/base/*/*')
	{
		my ($database, $name, $number) = $file =~ m{/(\d+)/((\d+)[^/]*)$}x or next;
		next if $number < 16_384;
		my $synced = "$self->{dir}/synced/${database}_$name";
		my $done = -e $synced ? copy($synced, $file) : truncate $file, 0;
		croak "$file: $!" unless $done;
	}
	return;
}

# Runs SQL as if it were an hour ago.
sub run_in_the_past
{
	my ($self, $sql) = @_;
	append_to_file("$self->{dir}/past", q{});
	$self->{node}->safe_psql('postgres', $sql);
	return unlink "$self->{dir}/past";
}

sub set_disk_full
{
	my ($self, $full) = @_;
	return $full
	  ? append_to_file("$self->{dir}/full", q{})
	  : unlink "$self->{dir}/full";
}

# Runs SQL in a backend that dies at the given step. True if it got through.
sub run_until_step
{
	my ($self, $step, $sql) = @_;
	my $arm = "SELECT format('COPY (SELECT $step) TO %L', "
	  . "'$self->{dir}/kill.' || pg_backend_pid()) \\gexec";
	my ($status, undef, $error) = $self->{node}->psql('postgres', "$arm\n$sql");
	my @unspent = glob "$self->{dir}/kill.*";
	unlink @unspent;
	croak "$sql: $error" if $status != 0 && @unspent;
	$self->await_crash unless @unspent;
	return scalar @unspent;
}

1;
