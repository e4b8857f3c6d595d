package format

import (
	"fmt"
	"slices"
	"strconv"

	json "github.com/go-json-experiment/json/v1"
	"github.com/parquet-go/parquet-go"

	"ttlarchive/internal/item"
)

// orderedGroup keeps columns in their order, where parquet.Group sorts by name.
type orderedGroup struct {
	parquet.Group
	fields []parquet.Field
}

func (g orderedGroup) Fields() []parquet.Field { return g.fields }

// parquetSchema gives each column the ids at its position. An id of 0 is left out of the file.
func parquetSchema(all Columns, ids []FieldID) *parquet.Schema {
	group := parquet.Group{}
	for i, column := range all {
		node := column.Type.node(ids[i].Element)
		group[column.Name] = parquet.FieldID(parquet.Optional(node), ids[i].Column)
	}
	fields := group.Fields()
	slices.SortFunc(fields, func(a, b parquet.Field) int { return all.Index(a.Name()) - all.Index(b.Name()) })
	return parquet.NewSchema("deletion", orderedGroup{group, fields})
}

// maxInt32Precision is the widest decimal that Parquet keeps in 32 bits.
const maxInt32Precision = 9

func (t Type) node(elementID int) parquet.Node {
	switch t.Kind {
	case String:
		return parquet.String()
	case Bigint:
		return parquet.Int(64)
	case Double:
		return parquet.Leaf(parquet.DoubleType)
	case Boolean:
		return parquet.Leaf(parquet.BooleanType)
	case Timestamp:
		return parquet.Timestamp(parquet.Microsecond)
	case Strings:
		element := parquet.Optional(Type{Kind: String}.node(0))
		return parquet.List(parquet.FieldID(element, elementID))
	default:
		physical := parquet.FixedLenByteArrayType(16)
		if t.Precision <= maxInt32Precision {
			physical = parquet.Int32Type
		} else if t.Precision <= maxInt64Precision {
			physical = parquet.Int64Type
		}
		return parquet.Decimal(t.Scale, t.Precision, physical)
	}
}

// FieldID holds the numbers by which Iceberg knows a column in a merged file of format 2.
type FieldID struct {
	Column  int
	Element int // of an array's element; 0 for any other type
}

// Every column takes two ids, whatever its type: its own, and the next for an element.
const (
	idsPerColumn   = 2
	firstBuiltinID = 1
	// firstTypedID leaves room for later built-ins, and for Iceberg's partition fields, which start at 1000.
	firstTypedID = 10_001
)

// FieldIDs returns the ids of each column of typed.All(), in that order. Declared is every typed column that the
// archive has ever declared. That list only grows at its end, so an id never changes and is never used again.
func FieldIDs(typed, declared Columns) ([]FieldID, error) {
	ids := make([]FieldID, 0, len(builtins)+len(typed))
	for place, b := range builtins {
		ids = append(ids, b.Type.fieldID(firstBuiltinID+idsPerColumn*place))
	}
	for _, column := range typed {
		place := declared.Index(column.Name)
		if place < 0 {
			return nil, fmt.Errorf("the column %s has no field id, because %s does not list it under \"columns\"",
				column.Name, ManifestKey)
		}
		ids = append(ids, column.Type.fieldID(firstTypedID+idsPerColumn*place))
	}
	return ids, nil
}

func (t Type) fieldID(id int) FieldID {
	if t.Kind == Strings {
		return FieldID{Column: id, Element: id + 1}
	}
	return FieldID{Column: id}
}

// HasFieldIDs reports whether an Iceberg reader would find each of the file's columns under its own name.
// A file from another archive has that archive's ids. One of format 1 or of generation 0 has none that could mislead.
func (f *File) HasFieldIDs(declared Columns) bool {
	if !slices.ContainsFunc(f.file.Schema().Fields(), func(field parquet.Field) bool { return field.ID() != 0 }) {
		return true
	}
	ids, err := FieldIDs(f.Layout.Columns, declared)
	if err != nil {
		return false
	}
	columns := f.Layout.Columns.All()
	for _, field := range f.file.Schema().Fields() {
		if i := columns.Index(field.Name()); i >= 0 && field.ID() != ids[i].Column {
			return false
		}
	}
	return true
}

// timeUnit is the unit of a file's timestamps. A Row holds milliseconds, whichever file it is from.
type timeUnit uint8

const (
	milliseconds timeUnit = iota
	microseconds          // Iceberg has no coarser timestamp
)

const microsPerMilli = 1000

func unitOf(version int) timeUnit {
	if version == FirstVersion {
		return milliseconds
	}
	return microseconds
}

// decode loses nothing, since every stored time is a whole millisecond.
func (u timeUnit) decode(value parquet.Value) item.Time {
	if u == milliseconds {
		return item.Time(value.Int64())
	}
	return item.Time(value.Int64() / microsPerMilli)
}

// The keys of a file's footer metadata.
const (
	footerVersion = "ttlarchive.format"
	footerKeys    = "ttlarchive.keys"
	footerColumns = "ttlarchive.columns"
)

// footer returns the options that make a file describe itself.
func (l *Layout) footer() ([]parquet.WriterOption, error) {
	keys, err := json.Marshal(l.Keys)
	if err != nil {
		return nil, err
	}
	columns, err := json.Marshal(append(Columns{}, l.Columns...))
	return []parquet.WriterOption{
		parquet.KeyValueMetadata(footerVersion, strconv.Itoa(Version)),
		parquet.KeyValueMetadata(footerKeys, string(keys)),
		parquet.KeyValueMetadata(footerColumns, string(columns)),
	}, err
}

// readFooter is the inverse of footer. It leaves out typed columns that only a
// later release understands.
func readFooter(file *parquet.File) (layout *Layout, version int, err error) {
	lookup := func(key string) string {
		value, _ := file.Lookup(key)
		return value
	}
	version, _ = strconv.Atoi(lookup(footerVersion))
	if err := CheckVersion(version); err != nil {
		return nil, 0, err
	}
	layout = new(Layout)
	var columns []json.RawMessage
	if json.Unmarshal([]byte(lookup(footerKeys)), &layout.Keys) != nil ||
		json.Unmarshal([]byte(lookup(footerColumns)), &columns) != nil {
		return nil, 0, fmt.Errorf("its footer does not describe its keys and columns")
	}
	for _, described := range columns {
		var column Column
		if json.Unmarshal(described, &column) == nil {
			layout.Columns = append(layout.Columns, column)
		}
	}
	return layout, version, nil
}

const (
	// FirstVersion is the format of quarantine objects and of erasure markers.
	// Format 2 changes neither, so older releases can still read them.
	FirstVersion = 1
	// Version is the format of new archives, of data files and of the ledger.
	Version = 2
	// LatestVersion is that of an archive or a marker that a release of format 2 would get wrong.
	LatestVersion = 3
)

// NewerError refuses something that a later release wrote.
type NewerError struct{ Version, Known int }

func (e *NewerError) Error() string {
	return fmt.Sprintf(
		"it is in format version %d, and this build reads up to version %d: upgrade ttlarchive and the stack",
		e.Version, e.Known)
}

// CheckVersion accepts the formats in which this build reads files and the ledger.
func CheckVersion(version int) error { return CheckVersionUpTo(version, Version) }

// CheckVersionUpTo accepts the formats from the first to a known one.
func CheckVersionUpTo(version, known int) error {
	switch {
	case version > known:
		return &NewerError{Version: version, Known: known}
	case version < FirstVersion:
		return fmt.Errorf("it names no format version, so ttlarchive did not write it")
	}
	return nil
}
