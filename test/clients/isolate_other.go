//go:build !linux

package clients

// IsolateNetwork does nothing: only Linux has network namespaces, and [New] fails the test
// outside one.
func IsolateNetwork() {}
