package item_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"hash"
	"math/rand/v2"
	"slices"
	"testing"

	"ttlarchive/internal/item"
	"ttlarchive/internal/item/itemtest"
)

// simpleFingerprint is the definition that stored ids were made by.
func simpleFingerprint(v item.Value) []byte {
	frame := func(content []byte) []byte {
		return append(binary.BigEndian.AppendUint32(nil, uint32(len(content))), content...)
	}
	kind := v.Type()
	tag := frame([]byte(kind.String()))
	if kind != item.M && kind != item.L && !kind.IsSet() {
		return append(tag, frame(v.AppendCanonical(nil))...)
	}
	var members [][]byte
	for member := range v.Members() {
		members = append(members, append(frame(member.Name()), simpleFingerprint(member)...))
	}
	if kind != item.L {
		slices.SortFunc(members, bytes.Compare)
	}
	return append(tag, frame(bytes.Join(members, nil))...)
}

func TestFingerprintFollowsItsDefinition(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		image := itemtest.Random(random)
		root := itemtest.Decode(t, image).Root()
		if itemtest.Fingerprint(root) != sha256.Sum256(simpleFingerprint(root)) {
			t.Fatalf("the fingerprint of %s differs", image)
		}
	}
}

// watchedHash notes its longest write.
type watchedHash struct {
	hash.Hash
	longest int
}

func (h *watchedHash) Write(p []byte) (int, error) {
	h.longest = max(h.longest, len(p))
	return h.Hash.Write(p)
}

func TestLongFingerprintIsHashedInPieces(t *testing.T) {
	root := itemtest.Decode(t, listOf("L", `{"N":"1E+125"}`, 10_000)).Root()
	got := &watchedHash{Hash: sha256.New()}
	root.HashFingerprint(got)
	if want := sha256.Sum256(simpleFingerprint(root)); !bytes.Equal(got.Sum(nil), want[:]) {
		t.Error("the hash is not that of the fingerprint")
	}
	if got.longest > 64<<10 {
		t.Errorf("%d bytes were held at once", got.longest)
	}
}
