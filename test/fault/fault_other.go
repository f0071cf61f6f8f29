//go:build !linux

package fault

import (
	"errors"
	"os/exec"
)

// Main does nothing on this platform.
func Main() {}

// Start returns errors.ErrUnsupported on this platform.
func Start(*exec.Cmd, func(Operation) Action) (exited <-chan struct{}, err error) {
	return nil, errors.ErrUnsupported
}
