package ledger

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"filippo.io/age"
	"github.com/google/renameio/v2"

	"hop/internal/usererr"
)

// Keys encrypts private text with age. Encryption needs only the public key, which
// the project stores; decryption needs a secret key, which only the user has.
type Keys struct {
	// recipientLink is a symbolic link whose target is the public key. It is read
	// at every write, so that running supervisors apply a policy change at once.
	recipientLink    string
	dir              string
	cachedIdentities func() []age.Identity
}

// Keys returns the ledger's keys, which also encrypt the session logs.
func (l *Ledger) Keys() *Keys { return l.keys }

// Dir returns the directory of the user's age identity files.
func (k *Keys) Dir() string { return k.dir }

const keySuffix = ".key"

// loadIdentities reads every key in the directory, so that keys from other machines
// can be added. An unreadable key is treated as missing.
func (k *Keys) loadIdentities() (identities []age.Identity) {
	entries, _ := os.ReadDir(k.dir)
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), keySuffix) {
			content, _ := os.ReadFile(filepath.Join(k.dir, entry.Name()))
			parsed, _ := age.ParseIdentities(bytes.NewReader(content))
			identities = append(identities, parsed...)
		}
	}
	return identities
}

// findKey returns the user's secret key for recipient, or any if recipient is "", or nil.
func (k *Keys) findKey(recipient string) *age.X25519Identity {
	for _, identity := range k.loadIdentities() {
		if key, ok := identity.(*age.X25519Identity); ok && (recipient == "" || key.Recipient().String() == recipient) {
			return key
		}
	}
	return nil
}

// Recipient returns the public key that text is encrypted to, or "" if encryption is off.
func (k *Keys) Recipient() (string, error) {
	recipient, err := os.Readlink(k.recipientLink)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return recipient, err
}

// CanRead reports whether the user has the secret key for recipient.
func (k *Keys) CanRead(recipient string) bool { return recipient != "" && k.findKey(recipient) != nil }

// Enable encrypts later writes to the user's key, which it generates if there is
// none. The key is synced to disk before anything is encrypted to it.
func (k *Keys) Enable() error {
	if recipient, err := k.Recipient(); err != nil || recipient != "" {
		return err
	}
	key, err := k.findOrGenerateKey()
	if err != nil {
		return fmt.Errorf("generate a key in %s: %w", k.dir, err)
	}
	if err := os.Symlink(key.Recipient().String(), k.recipientLink); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

func (k *Keys) findOrGenerateKey() (*age.X25519Identity, error) {
	if key := k.findKey(""); key != nil {
		return key, nil
	}
	key, err := age.GenerateX25519Identity() //nolint:staticcheck // a post-quantum public key is too long for a file name or a link target on macOS
	if err = errors.Join(err, os.MkdirAll(k.dir, 0o700)); err != nil {
		return nil, err
	}
	path := filepath.Join(k.dir, key.Recipient().String()+keySuffix)
	if err := renameio.WriteFile(path, []byte(key.String()+"\n"), 0o600, renameio.WithTempDir(k.dir)); err != nil {
		return nil, err
	}
	dir, err := os.Open(k.dir)
	if err != nil {
		return nil, err
	}
	return key, errors.Join(dir.Sync(), dir.Close())
}

// Disable stops the encryption of later writes. Encrypted texts stay encrypted.
func (k *Keys) Disable() error { return os.RemoveAll(k.recipientLink) }

// Encrypt returns plaintext as an age file, or nil if encryption is off.
func (k *Keys) Encrypt(plaintext []byte) ([]byte, error) {
	publicKey, err := k.Recipient()
	if publicKey == "" {
		return nil, err
	}
	recipient, err := age.ParseX25519Recipient(publicKey) //nolint:staticcheck // existing projects have X25519 keys
	if err != nil {
		return nil, usererr.New(usererr.Damaged, "the target of the link %s is not a public key: %w", k.recipientLink, err).WithHint("delete the link, then run `hop trust`")
	}
	ciphertext, err := age.EncryptReader(bytes.NewReader(plaintext), recipient)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(ciphertext)
}

// ErrNoKey means that none of the user's keys decrypts a text.
var ErrNoKey = errors.New("no key decrypts the text")

// Decrypt returns up to limit bytes from the start of the age file ciphertext.
func (k *Keys) Decrypt(ciphertext []byte, limit int64) ([]byte, error) {
	if len(k.cachedIdentities()) == 0 {
		return nil, ErrNoKey
	}
	plaintext, err := age.Decrypt(bytes.NewReader(ciphertext), k.cachedIdentities()...)
	if _, isKeyMissing := errors.AsType[*age.NoIdentityMatchError](err); isKeyMissing {
		return nil, ErrNoKey
	} else if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(plaintext, limit))
}
