package proc

import (
	"encoding/binary"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// listPortsByPID omits ports in other network namespaces, which cannot conflict with this one's.
func listPortsByPID(pids []int) map[int][]int {
	listeners := map[string]int{}
	// An error means that the kernel lacks the address family.
	_ = listListeners(unix.AF_INET, listeners)
	_ = listListeners(unix.AF_INET6, listeners)
	if len(listeners) == 0 {
		return nil
	}
	ports := map[int][]int{}
	for _, pid := range pids {
		fds, _ := listProcDir(formatProcPath(pid, "fd"))
		for _, fd := range fds {
			target, _ := os.Readlink(formatProcPath(pid, "fd/"+fd))
			if port, ok := listeners[target]; ok {
				ports[pid] = mergePorts(ports[pid], port)
			}
		}
	}
	return ports
}

// diagRequest is a netlink message holding sock_diag(7)'s inet_diag_req_v2.
type diagRequest struct {
	Header           unix.NlMsghdr
	Family, Protocol uint8
	_                [2]byte
	States           uint32
	_                [48]byte
}

// Offsets in the inet_diag_msg of the response.
const (
	diagPortOffset  = 4
	diagInodeOffset = 68
)

// listListeners adds the listening TCP ports of family to listeners, keyed by the link target of
// their sockets in /proc/PID/fd. It uses netlink, because reading /proc/net/tcp walks every
// connection on the machine.
func listListeners(family uint8, listeners map[string]int) error {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	req := diagRequest{Family: family, Protocol: unix.IPPROTO_TCP, States: 1 << unix.BPF_TCP_LISTEN}
	req.Header = unix.NlMsghdr{
		Len: uint32(binary.Size(req)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST | unix.NLM_F_DUMP,
	}
	packet, _ := binary.Append(nil, binary.NativeEndian, req)
	if _, err := unix.Write(fd, packet); err != nil {
		return err
	}
	buf := make([]byte, 8<<10)
	for {
		n, err := unix.Read(fd, buf)
		if err != nil {
			return err
		}
		messages, err := syscall.ParseNetlinkMessage(buf[:n])
		if err != nil {
			return err
		}
		for _, m := range messages {
			if m.Header.Type != unix.SOCK_DIAG_BY_FAMILY || len(m.Data) < diagInodeOffset+4 {
				return nil // NLMSG_DONE
			}
			socket := fmt.Sprintf("socket:[%d]", binary.NativeEndian.Uint32(m.Data[diagInodeOffset:]))
			listeners[socket] = int(binary.BigEndian.Uint16(m.Data[diagPortOffset:]))
		}
	}
}
