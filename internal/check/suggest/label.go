package suggest

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
)

// Grouping says what tells the kinds of item apart: the start of a key if
// PrefixOf is set, and otherwise the value at Path.
type Grouping struct {
	Path     item.Path
	PrefixOf Key
}

// Key is one of a table's keys.
type Key string

// The keys.
const (
	PartitionKey Key = "pk"
	SortKey      Key = "sk"
)

// Label identifies a kind.
type Label struct {
	// Name is the value or the prefix. It is nil if the value is missing, NULL, binary or no scalar.
	Name *string `json:"kind"`
	// Filter selects the items of this kind, and no others.
	Filter string `json:"filter"`
}

// labelOf reports false for an item that lacks the key, or whose value is too long to keep.
func (k *Kinds) labelOf(image item.Value, keys format.Keys) (Label, bool) {
	names := k.By.Path.Names()
	if readings := k.By.Path.Readings(); len(readings) > 1 && image.At(readings[1]) != nil {
		names = readings[1].Names() // an attribute really has such a name
	}
	switch k.By.PrefixOf {
	case PartitionKey:
		names = []string{keys.Partition.Name}
	case SortKey:
		names = []string{keys.Sort.Name}
	}
	if names[0] == "" {
		return Label{}, false
	}
	value, path := k.follow(image, names)
	switch kind := value.Type(); kind {
	case item.Absent:
		return Label{Filter: path + " IS MISSING"}, true
	case item.NULL:
		return Label{Filter: path + " IS NULL"}, true
	case item.N, item.BOOL:
		text := string(value.AppendCanonical(nil))
		return Label{Name: &text, Filter: path + " = " + text}, len(text) <= maxNameBytes
	case item.S:
		text := string(value.Text())
		filter := path + " = " + quote(text, "'")
		if end := strings.IndexByte(text, '#'); end >= 0 && k.By.PrefixOf != "" {
			text = text[:end+1]
			filter = fmt.Sprintf("begins_with(%s, %s)", path, quote(text, "'"))
		}
		return Label{Name: &text, Filter: filter}, len(text) <= maxNameBytes
	default:
		return Label{Filter: fmt.Sprintf("attribute_type(%s, '%v')", path, kind)}, true
	}
}

// follow returns the value that names lead to, and their path as a filter writes
// it. Only the item can tell whether a number is a position or a name.
func (k *Kinds) follow(value item.Value, names []string) (item.Value, string) {
	var path strings.Builder
	for i, name := range names {
		if value.Type() == item.S {
			for len(k.nested) <= i {
				k.nested = append(k.nested, new(item.Item))
			}
			value = k.nested[i].DecodeNested(value)
		}
		index, err := strconv.ParseUint(name, 10, 31)
		isPosition := err == nil && strconv.FormatUint(index, 10) == name // to item.Path, 01 is only a name
		if isPosition && value.Type() != item.M {
			fmt.Fprintf(&path, "[%d]", index)
			value = value.At(item.NewPath(name))
			continue
		}
		if i > 0 {
			path.WriteByte('.')
		}
		path.WriteString(quoteName(name))
		value = value.Member(name)
	}
	return value, path.String()
}

var plainName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

func quoteName(name string) string {
	if plainName.MatchString(name) && !strings.EqualFold(name, "not") {
		return name
	}
	return quote(name, `"`)
}

func quote(text, mark string) string { return mark + strings.ReplaceAll(text, mark, mark+mark) + mark }
