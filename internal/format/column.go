package format

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	json "github.com/go-json-experiment/json/v1"

	"ttlarchive/internal/item"
)

// Column is a column of the archive's table.
type Column struct {
	Name    string    `json:"name"`
	Type    Type      `json:"type"`
	Path    item.Path `json:"path"` // the attribute that a typed column shows
	Comment string    `json:"-"`    // what a built-in column means
	// Deep means that Path goes on into JSON strings, and that its * on a list is every element.
	// Files from before paths did so lack it, and hold null there.
	Deep bool `json:"deep,omitempty"`
	// Spelling is Path as it was typed, if it has two readings. Path's own JSON has only the first.
	Spelling string `json:"spelling,omitempty"`
}

// UnmarshalJSON gives Path both of its readings.
func (c *Column) UnmarshalJSON(content []byte) error {
	type plain Column
	err := json.Unmarshal(content, (*plain)(c))
	if err == nil && c.Spelling != "" {
		c.Path, err = item.ParsePath(c.Spelling)
	}
	return err
}

// Equal reports whether two typed columns hold the same values under one name.
func (c Column) Equal(other Column) bool {
	return c.Name == other.Name && c.Type == other.Type && c.Path.String() == other.Path.String() &&
		c.Deep == other.Deep && c.Spelling == other.Spelling
}

// Columns is an ordered set of columns.
type Columns []Column

// Index returns the position of the named column, or -1.
func (cs Columns) Index(name string) int {
	return slices.IndexFunc(cs, func(c Column) bool { return c.Name == name })
}

// Union returns cs followed by those of others whose names cs lacks.
func (cs Columns) Union(others Columns) Columns {
	for _, column := range others {
		if cs.Index(column.Name) < 0 {
			cs = append(slices.Clip(cs), column)
		}
	}
	return cs
}

// Agree reports whether every name that both sets have means the same in each.
// Only then can one file hold the rows of both.
func (cs Columns) Agree(others Columns) bool {
	for _, column := range others {
		if i := cs.Index(column.Name); i >= 0 && !cs[i].Equal(column) {
			return false
		}
	}
	return true
}

// All returns the columns of a file or table that has these typed columns.
func (cs Columns) All() Columns {
	all := make(Columns, 0, len(builtins)+len(cs))
	for _, b := range builtins {
		all = append(all, b.Column)
	}
	return append(all, cs...)
}

// Kind is the family of a column's type.
type Kind uint8

// The kinds of column.
const (
	String Kind = iota
	Bigint
	Double
	Boolean
	Timestamp
	Strings
	Decimal
)

var kindNames = [...]string{
	String:    "string",
	Bigint:    "bigint",
	Double:    "double",
	Boolean:   "boolean",
	Timestamp: "timestamp",
	Strings:   "array<string>",
}

// MaxPrecision is the most digits that a decimal column holds.
const MaxPrecision = 38

// Type is a column's type.
type Type struct {
	Kind             Kind
	Precision, Scale int // of a Decimal
}

// String formats the type as the Columns setting and Hive both do.
func (t Type) String() string {
	if t.Kind == Decimal {
		return fmt.Sprintf("decimal(%d,%d)", t.Precision, t.Scale)
	}
	return kindNames[t.Kind]
}

var decimalType = regexp.MustCompile(`^decimal\(([0-9]{1,3}),([0-9]{1,3})\)$`)

// ParseType reads a type in any letter case, with or without spaces.
func ParseType(text string) (Type, error) {
	name := strings.ToLower(strings.Join(strings.Fields(text), ""))
	if kind := slices.Index(kindNames[:], name); kind >= 0 {
		return Type{Kind: Kind(kind)}, nil
	}
	parts := decimalType.FindStringSubmatch(name)
	if parts == nil {
		return Type{}, fmt.Errorf("the type %q is none of %s and decimal(p,s)", text, strings.Join(kindNames[:], ", "))
	}
	precision, _ := strconv.Atoi(parts[1]) // the pattern allows only digits
	scale, _ := strconv.Atoi(parts[2])
	if precision < 1 || precision > MaxPrecision || scale > precision {
		return Type{}, fmt.Errorf("%s needs a precision from 1 to %d, and a scale no greater than that",
			name, MaxPrecision)
	}
	return Type{Kind: Decimal, Precision: precision, Scale: scale}, nil
}

// MarshalText implements encoding.TextMarshaler.
func (t Type) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (t *Type) UnmarshalText(text []byte) (err error) {
	*t, err = ParseType(string(text))
	return err
}

// builtin ties a built-in column to its field of Row. One accessor is set.
type builtin struct {
	Column
	text func(*Row) *[]byte
	time func(*Row) *item.Time
	list func(*Row) *[]string
}

// builtins only grows at its end, because a column's field id follows from its position.
var builtins = [...]builtin{
	textColumn("pk", "Partition key: S as it is, N as a plain decimal, B as base64",
		func(r *Row) *[]byte { return &r.PK }),
	textColumn("sk", "Sort key, or null if the table has none",
		func(r *Row) *[]byte { return &r.SK }),
	textColumn("reason", "ttl, ttl_inferred, application or imported",
		func(r *Row) *[]byte { return &r.Reason }),
	timeColumn("deleted_at", "When DynamoDB deleted the item, in UTC",
		func(r *Row) *item.Time { return &r.DeletedAt }),
	timeColumn("expires_at", "The TTL attribute, in UTC",
		func(r *Row) *item.Time { return &r.ExpiresAt }),
	textColumn("item", "The deleted item as plain JSON",
		func(r *Row) *[]byte { return &r.Item }),
	textColumn("item_types", "Which values of item are sets or binaries",
		func(r *Row) *[]byte { return &r.ItemTypes }),
	textColumn("source_table", "The table that the record names",
		func(r *Row) *[]byte { return &r.SourceTable }),
	textColumn("source_region", "The Region that the record names",
		func(r *Row) *[]byte { return &r.SourceRegion }),
	textColumn("event_id", "The id of the stream record",
		func(r *Row) *[]byte { return &r.EventID }),
	textColumn("sequence_number", "The sequence number of the stream record",
		func(r *Row) *[]byte { return &r.SequenceNumber }),
	listColumn("excluded_attributes", "Paths that a setting removed from item",
		func(r *Row) *[]string { return &r.Excluded }),
	listColumn("cast_errors", "Typed columns that the value did not fit",
		func(r *Row) *[]string { return &r.CastErrors }),
}

// builtinIndex returns the position of the built-in column with a name, or -1.
func builtinIndex(name string) int {
	return slices.IndexFunc(builtins[:], func(b builtin) bool { return b.Name == name })
}

// IdentityColumns are those in which two copies of one deletion agree.
var IdentityColumns = []string{"pk", "sk", "deleted_at", "sequence_number", "event_id"}

func textColumn(name, comment string, field func(*Row) *[]byte) builtin {
	return builtin{Column: Column{Name: name, Type: Type{Kind: String}, Comment: comment}, text: field}
}

func timeColumn(name, comment string, field func(*Row) *item.Time) builtin {
	return builtin{Column: Column{Name: name, Type: Type{Kind: Timestamp}, Comment: comment}, time: field}
}

func listColumn(name, comment string, field func(*Row) *[]string) builtin {
	return builtin{Column: Column{Name: name, Type: Type{Kind: Strings}, Comment: comment}, list: field}
}

// reservedPrefix starts the names of built-in columns that later versions add.
const reservedPrefix = "archive_"

// ParseColumns reads typed columns: path:type[:name], separated by commas.
func ParseColumns(spec string) (Columns, error) {
	var columns Columns
	for entries := item.Split(spec, ','); len(entries) > 0; entries = entries[1:] {
		entry := entries[0]
		_, rest, _ := item.Cut(entry, ':')
		if len(entries) > 1 && strings.Contains(rest, "(") && !strings.Contains(rest, ")") {
			entries = entries[1:] // that comma was the one in decimal(p,s)
			entry += "," + entries[0]
		}
		column, err := parseColumn(entry)
		if err != nil {
			return nil, err
		}
		if err := columns.CheckName(column.Name); err != nil {
			return nil, fmt.Errorf("in %q, %w: give it a name of its own, as in %s:%s:%s",
				strings.TrimSpace(entry), err, column.Path, column.Type, columns.FreeName(column.Path))
		}
		columns = append(columns, column)
	}
	return columns, nil
}

func parseColumn(entry string) (Column, error) {
	parts := item.Split(entry, ':')
	if len(parts) < 2 || len(parts) > 3 {
		return Column{}, fmt.Errorf(`%q is not path:type or path:type:name (a colon in a path is written \:)`, entry)
	}
	path, err := item.ParsePath(parts[0])
	if err != nil {
		return Column{}, err
	}
	columnType, err := ParseType(parts[1])
	if err != nil {
		return Column{}, fmt.Errorf("in %q, %w", strings.TrimSpace(entry), err)
	}
	name := defaultName(path)
	if len(parts) == 3 {
		name = strings.ToLower(strings.TrimSpace(parts[2])) // as Athena would
	}
	column := Column{Name: name, Type: columnType, Path: path, Deep: path.IsNested()}
	if len(path.Readings()) > 1 {
		column.Deep = true
		column.Spelling = path.Typed()
	}
	return column, nil
}

// Spec formats typed columns as ParseColumns reads them.
func (cs Columns) Spec() string {
	entries := make([]string, len(cs))
	for i, c := range cs {
		entries[i] = c.Path.Typed() + ":" + c.Type.String()
		if c.Name != defaultName(c.Path) {
			entries[i] += ":" + c.Name
		}
	}
	return strings.Join(entries, ",")
}

var (
	validName = regexp.MustCompile(`^[a-z][a-z0-9_]*$`)
	notInName = regexp.MustCompile(`[^a-z0-9]+`)

	afterLower   = regexp.MustCompile(`([a-z0-9])([A-Z])`)                 // userID
	afterAcronym = regexp.MustCompile(`([A-Z])([A-Z](?:[a-rt-z]|s[a-z]))`) // HTTPStatus, but not IDs
	punctuation  = regexp.MustCompile(`[[:punct:] ]+`)
)

// CheckName says why a further column cannot have this name, if it cannot.
func (cs Columns) CheckName(name string) error {
	switch {
	case !validName.MatchString(name) || len(name) > 255:
		return errors.New("a column's name is a letter from a to z and then up to 254 letters, digits and underscores")
	case name == PartitionColumn || builtinIndex(name) >= 0:
		return fmt.Errorf("the name %s is that of a built-in column", name)
	case strings.HasPrefix(name, reservedPrefix):
		return fmt.Errorf("names that start with %s are reserved", reservedPrefix)
	case cs.Index(name) >= 0:
		return fmt.Errorf("the name %s is taken by another column", name)
	}
	return nil
}

// FreeName returns a name that a further column for path may have.
func (cs Columns) FreeName(path item.Path) string {
	name := defaultName(path)
	if cs.CheckName(name) == nil {
		return name
	}
	stem := strings.Trim(notInName.ReplaceAllString("attr_"+name, "_"), "_")
	stem = stem[:min(len(stem), 200)]
	name = stem
	for n := 2; cs.CheckName(name) != nil; n++ {
		name = fmt.Sprintf("%s_%d", stem, n)
	}
	return name
}

// defaultName turns UserID into user_id, and order.total into order_total.
func defaultName(path item.Path) string {
	name := afterAcronym.ReplaceAllString(path.String(), "${1}_$2")
	name = afterLower.ReplaceAllString(name, "${1}_$2")
	return strings.ToLower(strings.Trim(punctuation.ReplaceAllString(name, "_"), "_"))
}
