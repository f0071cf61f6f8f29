//go:build !darwin

package sandbox

// cloneFile is not needed on Linux. There io.Copy between files calls copy_file_range, which makes
// a reflink on Btrfs and XFS.
func cloneFile(_, _ string) bool { return false }
