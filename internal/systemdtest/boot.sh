# Becomes PID 1 of the new namespaces: builds the root, then runs systemd.
# Arguments: an empty directory, "broker" or "", then pairs of "see" or "share"
# and a directory, parents first.
set -eu
umask 022
scratch=$1 broker=$2 root=$1/root
shift 2

layers=0
overlay() {
	layers=$((layers + 1))
	layer=$scratch/$layers
	mkdir -p "$layer/upper" "$layer/work" "$layer/lower" "$root$1"
	chmod --reference="$1" "$layer/upper"
	# Through a bind mount, no path has to be quoted as a mount option.
	mount --bind "$1" "$layer/lower"
	(cd "$layer" && mount -t overlay box -o lowerdir=lower,upperdir=upper,workdir=work "$root$1")
}

mount -t tmpfs box "$scratch"
overlay /
mount -t proc proc "$root/proc"
mount --bind -o ro "$root/proc/sys" "$root/proc/sys"
mount -t sysfs -o ro sysfs "$root/sys"
mount -t cgroup2 cgroup2 "$root/sys/fs/cgroup"
mount -t tmpfs -o mode=755 run "$root/run"
mount -t tmpfs -o mode=755 dev "$root/dev"
for node in null zero full random urandom tty; do
	touch "$root/dev/$node"
	mount --bind "/dev/$node" "$root/dev/$node"
done

# An overlay shows one mount, so a directory on another needs its own.
shared=
while [ $# -gt 0 ]; do
	if [ "$1" = share ]; then
		shared=$shared$2'
'
	elif [ "$(findmnt -n -f -o TARGET -T "$2")" != / ]; then
		overlay "$2"
	fi
	shift 2
done

# Nothing that this machine has enabled may start: no sysctl, udev or timers.
# The removals run inside the new root, where no link can lead out of it.
chroot "$root" sh -euc '
	rm -rf /etc/systemd/system /etc/systemd/user /etc/rc?.d/S* /etc/fstab /etc/machine-id \
		/lib/systemd/system/*.target.wants /var/lib/systemd/linger /var/lib/svckit
	mkdir -p /etc/systemd/system/multi-user.target.wants /etc/systemd/journald.conf.d
	cd /etc/systemd/system
	printf "[Unit]\nDefaultDependencies=no\n" >sysinit.target
	printf "[Unit]\nRequires=sysinit.target\nAfter=sysinit.target\n" >basic.target
	ln -s /dev/null systemd-journald-audit.socket
	ln -s /dev/null modprobe@.service
	ln -s /dev/null tmp.mount # it would hide the files of the test
	ln -s /lib/systemd/system/systemd-journald.service multi-user.target.wants/
	[ -z "$0" ] || ln -s /lib/systemd/system/dbus.service multi-user.target.wants/
	printf "[Journal]\nStorage=volatile\nReadKMsg=no\nAudit=\n" >../journald.conf.d/box.conf
	tr -d - </proc/sys/kernel/random/uuid >/etc/machine-id
' "$broker"

printf %s "$shared" | while IFS= read -r dir; do
	mkdir -p "$root$dir"
	mount --bind "$dir" "$root$dir"
done

cd "$root"
mkdir .old
pivot_root . .old
umount -l /.old
rmdir /.old
exec env -i container=systemdtest /lib/systemd/systemd --unit=multi-user.target
