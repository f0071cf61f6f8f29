package policy

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

const day = 24 * time.Hour

// Duration is a setting or command-line flag such as "90s", "10m", "1h30m" or "30d".
type Duration time.Duration

// Duration returns d as a time.Duration.
func (d Duration) Duration() time.Duration { return time.Duration(d) }

// String formats d without rounding, and omits leading and trailing units that are zero.
func (d Duration) String() string {
	if d > 0 && d.Duration()%day == 0 {
		return fmt.Sprintf("%dd", d.Duration()/day)
	}
	text := d.Duration().String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText parses a non-negative duration.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, ok := parseDuration(string(text))
	if !ok {
		return fmt.Errorf(`%q is not a duration such as "90s", "10m", "1h30m" or "30d"`, text)
	}
	*d = Duration(parsed)
	return nil
}

func parseDuration(text string) (time.Duration, bool) {
	days, rest, hasDays := strings.Cut(text, "d")
	if !hasDays {
		d, err := time.ParseDuration(text)
		return d, err == nil && d >= 0
	}
	count, err := strconv.ParseUint(days, 10, 16)
	if err != nil {
		return 0, false
	}
	d, err := time.ParseDuration(fmt.Sprintf("%dh%s", count*24, rest))
	return d, err == nil
}

// Size is a setting or command-line flag that counts bytes, such as "100MB" or "2GiB".
type Size int64

// Bytes returns s as an int64.
func (s Size) Bytes() int64 { return int64(s) }

// String formats s without rounding, in the largest unit that divides it.
func (s Size) String() string {
	for _, unit := range []struct {
		size Size
		name string
	}{{1 << 30, "GiB"}, {1e9, "GB"}, {1 << 20, "MiB"}, {1e6, "MB"}, {1 << 10, "KiB"}, {1e3, "kB"}} {
		if s != 0 && s%unit.size == 0 {
			return fmt.Sprintf("%d%s", s/unit.size, unit.name)
		}
	}
	return fmt.Sprintf("%dB", int64(s))
}

// MarshalText implements encoding.TextMarshaler.
func (s Size) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText parses a size. MB is 1000² bytes and MiB is 1024² bytes.
func (s *Size) UnmarshalText(text []byte) error {
	bytes, err := humanize.ParseBytes(string(text))
	// ParseBytes ignores commas, and would read "1,5GB" as 15 GB.
	if err != nil || bytes > math.MaxInt64>>10 || strings.Contains(string(text), ",") {
		return fmt.Errorf(`%q is not a size such as "500kB", "100MB" or "1.5GiB"`, text)
	}
	*s = Size(bytes)
	return nil
}
