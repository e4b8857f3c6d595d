package query

import (
	"ttlarchive/internal/format"
)

// MayPassWithKeys reports whether a row without keys could pass a test, if some of its item's attributes were its
// keys. Such a row comes from a record without Keys, and nothing says which attributes those are.
func (c *Candidate) MayPassWithKeys(test func(*Candidate) Verdict) bool {
	if c.Row.PK != nil {
		return false
	}
	known := *c.item()
	if known.Image == nil {
		return false
	}
	type key struct {
		format.Key
		text []byte
	}
	var keys []key
	for member := range known.Image.Members() {
		if kind := member.Type(); kind.IsKey() {
			keys = append(keys, key{format.Key{Name: string(member.Name()), Type: kind}, member.AppendCanonical(nil)})
		}
	}
	row := *c.Row
	var guess Candidate
	for i, partition := range keys {
		for j, sort := range keys {
			if i == j {
				sort = key{} // the table may have no sort key
			}
			row.PK, row.SK = partition.text, sort.text
			row.Layout = &format.Layout{Keys: format.Keys{Partition: partition.Key, Sort: sort.Key}}
			if test(guess.Decoded(&row, known)) != No {
				return true
			}
		}
	}
	return false
}
