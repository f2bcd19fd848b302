package admin

import (
	"context"
	"net"
	"net/http"
	"slices"
	"sync"

	"github.com/prometheus/procfs"
)

// ownUserKey is the key, in the context of a request, of a func() bool that says whether the host's own user
// made the connection.
type ownUserKey struct{}

// notePeer looks only when it is asked, and then once for the connection, as that reads a table of all sockets.
func (s *Server) notePeer(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, ownUserKey{}, sync.OnceValue(func() bool { return peerIsUser(conn, s.user) }))
}

func isOwnUser(r *http.Request) bool {
	ask, ok := r.Context().Value(ownUserKey{}).(func() bool)
	return ok && ask()
}

// peerIsUser reports whether the other end of a connection is a socket of that user's on this machine. Only
// Linux has the table, so elsewhere it never is.
func peerIsUser(conn net.Conn, user int) bool {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return false
	}
	// A table that cannot be read, such as that of IPv6 where it is off, vouches for nobody.
	v4, _ := proc.NetTCP()  //nolint:staticcheck // Netlink is faster, which does not matter once a connection.
	v6, _ := proc.NetTCP6() //nolint:staticcheck // Likewise.
	// The row of a socket that has been closed says that it is root's.
	const established = 1
	ours, theirs := conn.LocalAddr().(*net.TCPAddr), conn.RemoteAddr().(*net.TCPAddr)
	for _, socket := range slices.Concat(v4, v6) {
		if socket.LocalAddr.Equal(theirs.IP) && int(socket.LocalPort) == theirs.Port &&
			socket.RemAddr.Equal(ours.IP) && int(socket.RemPort) == ours.Port && socket.St == established {
			return int(socket.UID) == user
		}
	}
	return false
}
