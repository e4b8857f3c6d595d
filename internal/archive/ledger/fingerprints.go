package ledger

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"maps"
	"slices"

	"ttlarchive/internal/format"
	"ttlarchive/internal/query"
)

const fingerprintBytes = 8

// fingerprintOf returns the start of the SHA-256 of a deletion's identity.
func fingerprintOf(row *format.Row) uint64 {
	var buffer [256]byte
	sum := sha256.Sum256(query.AppendRowToken(buffer[:0], row))
	return binary.BigEndian.Uint64(sum[:])
}

// group is what the ledger counts by.
type group struct {
	Cause  Cause         `json:"cause"`
	Reason format.Reason `json:"reason"`
	Hour   int           `json:"hour"`
}

// run is some fingerprints of one group. A day can have many millions, so nothing here copies them.
type run struct {
	group
	Fingerprints fingerprints `json:"fingerprints"`
}

// fingerprints are stored one after another, in base64.
type fingerprints []uint64

// UnmarshalText implements encoding.TextUnmarshaler. It sorts the fingerprints.
func (f *fingerprints) UnmarshalText(text []byte) error {
	const pieceChars = 4 * fingerprintBytes * 16 // so that a piece holds whole fingerprints
	var buffer [pieceChars]byte
	*f = make(fingerprints, 0, base64.StdEncoding.DecodedLen(len(text))/fingerprintBytes)
	for piece := range slices.Chunk(text, pieceChars) {
		n, err := base64.StdEncoding.Decode(buffer[:], piece)
		if err != nil || n%fingerprintBytes != 0 {
			return errDamaged
		}
		for one := range slices.Chunk(buffer[:n], fingerprintBytes) {
			*f = append(*f, binary.BigEndian.Uint64(one))
		}
	}
	slices.Sort(*f)
	return nil
}

// distinct returns the runs with each fingerprint only in the first that has it.
// The result shares their memory. It reorders them, and takes nothing out of them.
func distinct(runs []run) []run {
	kept := make([]run, len(runs))
	for i, r := range runs {
		slices.Sort(r.Fingerprints)
		kept[i] = run{group: r.group, Fingerprints: r.Fingerprints[:0]}
	}
	// Fingerprints are spread evenly, so a narrow band of values needs only a small set.
	const perBand = 8192
	bands := uint64(countFingerprints(runs)/perBand + 1)
	next := make([]int, len(runs))
	seen := map[uint64]bool{}
	for band := range bands {
		clear(seen)
		for i, r := range runs {
			all := r.Fingerprints
			for ; next[i] < len(all) && (all[next[i]]>>32*bands)>>32 == band; next[i]++ {
				id := all[next[i]]
				if !seen[id] {
					seen[id] = true
					all[next[i]] = all[len(kept[i].Fingerprints)]
					kept[i].Fingerprints = append(kept[i].Fingerprints, id)
				}
			}
		}
	}
	return slices.DeleteFunc(kept, func(r run) bool { return len(r.Fingerprints) == 0 })
}

func countFingerprints(runs []run) (total int) {
	for _, r := range runs {
		total += len(r.Fingerprints)
	}
	return total
}

func countRuns(runs []run) tally {
	counts := tally{}
	for _, r := range runs {
		counts.add(r.group, int64(len(r.Fingerprints)))
	}
	return counts
}

// withGroups adds the member "groups" to an encoded object. It is written by
// hand, since an encoder's growing buffer would take several times the memory.
func withGroups(object []byte, runs []run) ([]byte, error) {
	var groups []group
	parts := map[group][]fingerprints{}
	for _, r := range runs {
		if parts[r.group] == nil {
			groups = append(groups, r.group)
		}
		parts[r.group] = append(parts[r.group], r.Fingerprints)
	}
	const roomPerGroup = 160
	size := base64.StdEncoding.EncodedLen(countFingerprints(runs) * fingerprintBytes)
	out := bytes.NewBuffer(make([]byte, 0, len(object)+size+(len(groups)+1)*roomPerGroup))
	out.Write(bytes.TrimSuffix(object, []byte("}")))
	out.WriteString(`,"groups":[`)
	for i, g := range groups {
		head, err := encode(g)
		if err != nil {
			return nil, err
		}
		if i > 0 {
			out.WriteString(",")
		}
		out.Write(bytes.TrimSuffix(head, []byte("}")))
		out.WriteString(`,"fingerprints":"`)
		if err := writeBase64(out, parts[g]); err != nil {
			return nil, err
		}
		out.WriteString(`"}`)
	}
	out.WriteString("]}")
	return out.Bytes(), nil
}

func writeBase64(out *bytes.Buffer, parts []fingerprints) error {
	encoder := base64.NewEncoder(base64.StdEncoding, out)
	one := make([]byte, fingerprintBytes)
	for _, part := range parts {
		for _, id := range part {
			binary.BigEndian.PutUint64(one, id)
			if _, err := encoder.Write(one); err != nil {
				return err
			}
		}
	}
	return encoder.Close()
}

// tally is counts by cause, in the form that is easy to reckon with. It has no entry below 1.
type tally map[group]int64

func tallyOf(removed map[Cause]Counts) tally {
	t := tally{}
	for cause, counts := range removed {
		for reason := range counts {
			for hour, n := range counts.Of(reason) {
				t.add(group{Cause: cause, Reason: reason, Hour: hour}, n)
			}
		}
	}
	return t
}

func (t tally) add(g group, n int64) {
	if n > 0 {
		t[g] += n
	}
}

// hourOnly is a group without its cause. A deletion's cause can change, and can differ between two
// copies of the ledger, so tallies are compared by their totals for each reason and hour.
func (g group) hourOnly() group { return group{Reason: g.Reason, Hour: g.Hour} }

// beyond returns the deletions that t has more than other, under causes of which it has more.
func (t tally) beyond(other tally) tally {
	surplus := map[group]int64{}
	for g, n := range t {
		surplus[g.hourOnly()] += n
	}
	for g, n := range other {
		surplus[g.hourOnly()] -= n
	}
	more := tally{}
	byCause := func(a, b group) int { return cmp.Compare(a.Cause, b.Cause) }
	for _, g := range slices.SortedFunc(maps.Keys(t), byCause) {
		more.add(g, min(t[g]-other[g], surplus[g.hourOnly()]))
		surplus[g.hourOnly()] -= more[g]
	}
	return more
}

// raise returns the least tally that has as many deletions as either, and as many with a final cause.
func (t tally) raise(other tally) tally {
	raised := t.final()
	for _, source := range []tally{other.final(), t, other} {
		for g, n := range source.beyond(raised) {
			raised.add(g, n)
		}
	}
	return raised
}

func (t tally) final() tally {
	final := tally{}
	for g, n := range t {
		if g.Cause.isFinal() {
			final[g] = n
		}
	}
	return final
}

func (t tally) covers(other tally) bool { return len(other.beyond(t)) == 0 }

func (t tally) byCause() map[Cause]Counts {
	removed := map[Cause]Counts{}
	for g, n := range t {
		if removed[g.Cause] == nil {
			removed[g.Cause] = Counts{}
		}
		removed[g.Cause].add([]byte(g.Reason), g.Hour, n)
	}
	return removed
}
