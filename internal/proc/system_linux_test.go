package proc

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

func TestPeakRSSIncludesMemoryFreedBeforeTheFirstSample(t *testing.T) {
	const size = 64 << 20
	must(0, unix.Munmap(must(unix.Mmap(-1, 0, size, unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_POPULATE))))
	if actual := SampleProcesses([]ID{must(Identify(os.Getpid()))})[0]; actual.PeakRSS < actual.RSS+size/2 {
		t.Errorf("PeakRSS is %d with RSS %d, after freeing %d bytes", actual.PeakRSS, actual.RSS, size)
	}
}
