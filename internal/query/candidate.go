package query

import (
	"encoding/binary"
	"iter"
	"slices"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
)

// Field is the part of a row that a term looks at.
type Field struct {
	Of   Part      `json:"of"`
	Path item.Path `json:"path,omitzero"` // of an attribute
	// OrPath is the second reading of a path that was typed with brackets or quotes.
	OrPath item.Path `json:"or_path,omitzero"`
	// Each and OrEach are the steps of those paths at which a * is also every element of a list or a set.
	// Any other * is only a name.
	Each   []int `json:"each,omitempty"`
	OrEach []int `json:"or_each,omitempty"`
	// Lengths are those of the values: in bytes for a prefix, and in parts
	// between separators for OfAnywhere. They say which pieces of a row are tokens.
	Lengths    []int `json:"lengths,omitempty"`
	IgnoreCase bool  `json:"ignore_case,omitzero"` // of OfAnywhere
	// Binaries means that OfAnywhere looks into binaries too. Only an older marker lacks it.
	Binaries bool `json:"binaries,omitzero"`
}

// Attribute returns the field for a path as it was typed.
func Attribute(path item.Path) Field {
	readings := path.Readings()
	field := Field{Of: OfAttribute, Path: readings[0], Each: path.SpreadingSteps()}
	if len(readings) > 1 {
		field.OrPath = readings[1]
		if path.Spreads() {
			field.OrEach = field.OrPath.SpreadingSteps()
		}
	}
	return field
}

// Paths returns where an attribute's field looks, for item.Value.Each.
func (f Field) Paths() iter.Seq[item.Path] {
	return func(yield func(item.Path) bool) {
		visit := func(path item.Path, each []int) bool {
			if path.Spreads() {
				path = path.WithPlainStars(each...)
			}
			return path.String() == "" || yield(path)
		}
		if visit(f.Path, f.Each) {
			visit(f.OrPath, f.OrEach)
		}
	}
}

// Part is the kind of a Field.
type Part string

// The parts of a row.
const (
	OfKey       Part = "key" // pk alone, and pk with sk
	OfSortKey   Part = "sk"
	OfAttribute Part = "attribute"
	OfRow       Part = "row" // the identity of one deletion

	OfKeyPrefix     Part = "pk_prefix"
	OfSortKeyPrefix Part = "sk_prefix"
	OfAnywhere      Part = "anywhere"
)

// IsInItem reports whether a test of the part looks at the row's item.
func (p Part) IsInItem() bool { return p == OfAttribute || p == OfAnywhere }

// Candidate is a row under test. It decodes the item only if a term needs it,
// and keeps its memory from one row to the next.
type Candidate struct {
	Row *format.Row

	known   Known
	decoded bool
	image   item.Item
	strings []*item.Item // for JSON in strings, by depth
	token   []byte
	text    []byte
	folded  []byte

	binaries binaries
}

// Stored makes a row of a file the candidate.
func (c *Candidate) Stored(row *format.Row) *Candidate {
	c.Row = row
	c.decoded = false
	c.binaries = binaries{}
	return c
}

// Decoded makes a row the candidate whose item is at hand, if only in part.
func (c *Candidate) Decoded(row *format.Row, known Known) *Candidate {
	c.Row = row
	c.known = known
	c.binaries = binaries{}
	c.decoded = true
	return c
}

// Test reports whether wanted accepts one of the field's tokens.
func (c *Candidate) Test(field Field, wanted func(token []byte) bool) Verdict {
	row := c.Row
	c.token = c.token[:0]
	switch field.Of {
	case OfKey:
		if row.PK == nil {
			return No
		}
		if c.offer(row.Layout.Keys.Partition.Type, row.PK, wanted) {
			return Yes
		}
		fallthrough // the second token is pk's followed by sk's
	case OfSortKey:
		if row.SK != nil && c.offer(row.Layout.Keys.Sort.Type, row.SK, wanted) {
			return Yes
		}
	case OfAttribute:
		return c.testAttribute(field, wanted)
	case OfKeyPrefix:
		return c.testPrefix(row.PK, field.Lengths, wanted)
	case OfSortKeyPrefix:
		return c.testPrefix(row.SK, field.Lengths, wanted)
	case OfAnywhere:
		return c.testAnywhere(field, wanted)
	case OfRow:
		c.token = AppendRowToken(c.token, row)
		if wanted(c.token) {
			return Yes
		}
	}
	return No
}

// offer extends the token and puts it to the test.
func (c *Candidate) offer(kind item.Type, text []byte, wanted func([]byte) bool) bool {
	c.token = appendToken(c.token, kind, text)
	return wanted(c.token)
}

func (c *Candidate) testPrefix(key []byte, lengths []int, wanted func([]byte) bool) Verdict {
	return verdictOf(key != nil && slices.ContainsFunc(lengths, func(length int) bool {
		c.token = c.token[:0]
		return length <= len(key) && c.offer(item.S, key[:length], wanted)
	}))
}

// IsPartial reports whether the row lacks some or all of its item.
func (c *Candidate) IsPartial() bool {
	if !c.decoded {
		return c.Row.Item == nil || c.Row.Excluded != nil
	}
	return c.known.Image == nil || c.known.Excluded != nil || c.known.Damaged
}

// Without returns the row as if it had never had some paths, and whether it may have any of them now.
func (c *Candidate) Without(paths []item.Path) (_ *Candidate, had bool) {
	known := *c.item()
	image := known.Image.Clone()
	for _, path := range paths {
		had = image.Remove(path) || had
	}
	known.Image = image.Root()
	known.Excluded = nil
	for _, text := range c.known.Excluded {
		excluded, err := item.ParseStoredPath(text)
		if err != nil || !slices.ContainsFunc(paths, excluded.Within) {
			known.Excluded = append(known.Excluded, text)
		}
	}
	return new(Candidate).Decoded(c.Row, known), had || known.Damaged
}

// HoldsAny reports whether one of some paths leads to a value, if need be through a set or a string
// of JSON, or leads into a binary, which may hold one.
func (c *Candidate) HoldsAny(paths []item.Path) (found bool) {
	image := c.item().Image
	isValue := func(value item.Value) bool { return value.Type() != item.NULL }
	var walker item.Walker
	for _, path := range paths {
		walker.Walk(image, path, func(at item.Found) { found = found || isValue(at.Value) })
		found = found || image.Each(path, isValue) || leadsIntoBinary(image, path)
	}
	return found
}

func leadsIntoBinary(image item.Value, path item.Path) bool {
	isBinary := func(value item.Value) bool { return value.Type() == item.B || value.Type() == item.BS }
	names := path.Names()
	for end := 1; end < len(names); end++ {
		if image.Each(item.NewPath(names[:end]...), isBinary) {
			return true
		}
	}
	return false
}

// item decodes the row's item on first use.
func (c *Candidate) item() *Known {
	if !c.decoded {
		var err error
		c.known, err = KnownOfRow(c.Row, &c.image)
		c.known.Damaged = err != nil
		c.decoded = true
	}
	return &c.known
}

// nested returns the space to decode a string that lies within depth others.
func (c *Candidate) nested(depth int) *item.Item {
	for len(c.strings) <= depth {
		c.strings = append(c.strings, new(item.Item))
	}
	return c.strings[depth]
}

func (c *Candidate) testAttribute(field Field, wanted func([]byte) bool) Verdict {
	return c.anyOfField(field, func(value item.Value) bool {
		for scalar := range value.Scalars {
			c.token = c.token[:0]
			c.text = scalar.AppendCanonical(c.text[:0])
			if c.offer(scalar.Type(), c.text, wanted) {
				return true
			}
		}
		return false
	})
}

// anyOfField reports whether a value of an attribute's field passes a test.
func (c *Candidate) anyOfField(field Field, test func(item.Value) bool) Verdict {
	known := c.item()
	verdict := No
	for path := range field.Paths() {
		verdict = max(verdict, known.any(path, test))
	}
	return verdict
}

// AppendRowToken appends the token of a row's identity. Tombstones store hashes
// of it, so it is part of the format.
func AppendRowToken(dst []byte, row *format.Row) []byte {
	dst = binary.BigEndian.AppendUint64(append(dst, 'R'), uint64(row.DeletedAt))
	for _, text := range [...][]byte{row.PK, row.SK, row.SequenceNumber, row.EventID} {
		dst = appendToken(dst, item.S, text)
	}
	return dst
}

// Known is what can be seen of an item.
type Known struct {
	Keys, Image item.Value
	Excluded    []string // paths that are no longer in Image
	Damaged     bool     // Image lacks what could not be decoded
}

// KnownOfRow returns what a stored row shows of its item, decoded into scratch.
func KnownOfRow(row *format.Row, scratch *item.Item) (Known, error) {
	if row.Item == nil {
		scratch.Reset()
		return Known{Keys: keysOf(row)}, nil
	}
	if err := scratch.DecodePlain(row.Item, row.ItemTypes); err != nil {
		return Known{}, err
	}
	return Known{Image: scratch.Root(), Excluded: row.Excluded}, nil
}

// keysOf returns the key attributes of a row.
func keysOf(row *format.Row) item.Value {
	keys := row.Layout.Keys
	return item.Keys(
		item.Scalar{Name: keys.Partition.Name, Type: keys.Partition.Type, Text: row.PK},
		item.Scalar{Name: keys.Sort.Name, Type: keys.Sort.Type, Text: row.SK},
	)
}

// At returns the value at path. Without one, certain reports whether the item
// really had none.
func (k Known) At(path item.Path) (value item.Value, certain bool) {
	value = k.Image.At(path)
	if value.Type() == item.Absent {
		value = k.Keys.At(path)
	}
	if kind := value.Type(); kind != item.Absent && kind != item.NULL {
		return value, true
	}
	return value, k.Image != nil && !k.Damaged && !path.WithinAny(k.Excluded)
}

// any reports whether a value at a path passes a test.
func (k Known) any(path item.Path, test func(item.Value) bool) Verdict {
	if !path.Spreads() {
		value, certain := k.At(path)
		if !certain {
			return Unknown
		}
		return verdictOf(value.Type() != item.Absent && test(value))
	}
	certain := k.Image != nil && !k.Damaged && !path.MayLeadInto(k.Excluded)
	// An excluded element of a list leaves a NULL in its place.
	stored := func(value item.Value) bool { return (certain || value.Type() != item.NULL) && test(value) }
	switch {
	case k.Image.Each(path, stored):
		return Yes
	case certain:
		return No
	}
	return Unknown
}
