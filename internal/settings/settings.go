// Package settings parses and checks what to archive, and how.
//
// Every setting is text with three names: a template parameter, a variable of
// the function and a flag. Fields lists them, so that all three stay in step.
package settings

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
)

// Text is the settings as they are typed and stored. Empty means the default.
type Text struct {
	PartitionKey      string `json:"partition_key"`
	SortKey           string `json:"sort_key"`
	TTLAttribute      string `json:"ttl_attribute"`
	Columns           string `json:"columns"`
	Deletes           string `json:"deletes"`
	ExcludeAttributes string `json:"exclude_attributes"`
	Only              string `json:"only"`
	Skip              string `json:"skip"`
	RetentionDays     string `json:"retention_days"`
	RetentionRules    string `json:"retention_rules,omitempty"`
	Iceberg           string `json:"iceberg"`
}

// The values of a setting that is a switch.
const (
	On  = "on"
	Off = "off"
)

// Deletes says which deletions are archived. Each choice includes the one before.
type Deletes string

// The choices of Deletes.
const (
	DeletesTTL      Deletes = "ttl"
	DeletesInferred Deletes = "inferred"
	DeletesAll      Deletes = "all"
)

// Settings is a Text that has been checked.
type Settings struct {
	Text Text // with the defaults filled in

	PartitionKey, SortKey string // empty if the records are to tell
	TTLAttribute          item.Path
	Columns               format.Columns
	Deletes               Deletes
	Exclude               []item.Path // each reading of each of the ExcludeEntries
	ExcludeEntries        []item.Path
	Only, Skip            []item.Match
	Filter                query.Filter // Only and Skip, ready to test
	RetentionDays         int          // 0 keeps rows for ever
	RetentionRules        Rules
	Iceberg               bool
}

// Parse checks every setting. Its error is an *Error.
func Parse(text Text) (*Settings, error) {
	for _, field := range Fields {
		value := field.In(&text)
		if !utf8.ValidString(*value) {
			return nil, field.Errorf("it is not UTF-8")
		}
		if strings.TrimSpace(*value) == "" {
			*value = field.Default
		}
	}
	s := &Settings{
		Text:         text,
		PartitionKey: text.PartitionKey,
		SortKey:      text.SortKey,
		TTLAttribute: item.NewPath(text.TTLAttribute),
		Deletes:      Deletes(text.Deletes),
	}
	var err error
	if s.SortKey != "" && s.SortKey == s.PartitionKey {
		return nil, SortKey.Errorf("%q is the partition key too", s.SortKey)
	}
	if !slices.Contains([]Deletes{DeletesTTL, DeletesInferred, DeletesAll}, s.Deletes) {
		return nil, DeletesField.Errorf("%q is none of ttl, inferred and all", text.Deletes)
	}
	s.RetentionDays, err = strconv.Atoi(text.RetentionDays)
	if err != nil || s.RetentionDays < 0 || s.RetentionDays > maxRetentionDays {
		return nil, RetentionDays.Errorf("%q is not a number of days from 0 (keep for ever) to 999999",
			text.RetentionDays)
	}
	s.RetentionRules, err = ParseRules(text.RetentionRules)
	if err != nil {
		return nil, RetentionRules.Errorf("%w", err)
	}
	if text.Iceberg != On && text.Iceberg != Off {
		return nil, Iceberg.Errorf("%q is neither on nor off", text.Iceberg)
	}
	s.Iceberg = text.Iceberg == On
	s.Columns, err = parseColumns(text.Columns)
	if err != nil {
		return nil, Columns.Errorf("%w", err)
	}
	s.ExcludeEntries, err = parseList(text.ExcludeAttributes, item.ParsePath)
	if err != nil {
		return nil, ExcludeAttributes.Errorf("%w", err)
	}
	for _, entry := range s.ExcludeEntries {
		s.Exclude = append(s.Exclude, entry.Readings()...)
	}
	s.Only, err = parseList(text.Only, item.ParseMatch)
	if err != nil {
		return nil, Only.Errorf("%w", err)
	}
	s.Skip, err = parseList(text.Skip, item.ParseMatch)
	if err != nil {
		return nil, Skip.Errorf("%w", err)
	}
	s.Filter = query.NewFilter(s.Only, s.Skip)
	if err := s.CheckKeysKept(s.PartitionKey, s.SortKey); err != nil {
		return nil, err
	}
	return s, nil
}

// TestingMoreThan returns the first of Only, Skip and RetentionRules that tests anything but these keys, or nil.
// Such a setting can keep one row of a key and drop another.
func (s *Settings) TestingMoreThan(keys ...string) *Field {
	testsMore := func(match item.Match) bool { return !slices.Contains(keys, match.Path.Names()[0]) }
	switch {
	case slices.ContainsFunc(s.Only, testsMore):
		return Only
	case slices.ContainsFunc(s.Skip, testsMore):
		return Skip
	case slices.ContainsFunc(s.RetentionRules, func(rule RetentionRule) bool { return testsMore(rule.Match) }):
		return RetentionRules
	}
	return nil
}

// FromEnvironment parses the function's variables.
func FromEnvironment(getenv func(string) string) (*Settings, error) {
	var text Text
	for _, field := range Fields {
		if field.Variable != "" {
			*field.In(&text) = getenv(field.Variable)
		}
	}
	return Parse(text)
}

// CheckKeysKept returns an *Error if one of these key attributes is excluded.
func (s *Settings) CheckKeysKept(names ...string) error {
	for _, name := range names {
		if name != "" && slices.ContainsFunc(s.Exclude, item.NewPath(name).Within) {
			return ExcludeAttributes.Errorf("%q is a key, and every row keeps its keys", name)
		}
	}
	return nil
}

// checkEnd refuses a list that ends in a comma, which is a sign that it was cut short.
func checkEnd(list string) error {
	if entries := item.Split(list, ','); strings.TrimSpace(entries[len(entries)-1]) == "" {
		return errors.New("the list ends in a comma (sam deploy --parameter-overrides cuts a value at a space, " +
			"so leave the spaces out)")
	}
	return nil
}

func parseColumns(list string) (format.Columns, error) {
	if list == "" {
		return nil, nil
	}
	if err := checkEnd(list); err != nil {
		return nil, err
	}
	return format.ParseColumns(list)
}

func parseList[Entry item.Path | item.Match | RetentionRule](
	list string, parse func(string) (Entry, error),
) ([]Entry, error) {
	if list == "" {
		return nil, nil
	}
	if err := checkEnd(list); err != nil {
		return nil, err
	}
	var entries []Entry
	for _, text := range item.Split(list, ',') {
		entry, err := parse(text)
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

// Error is a setting that is bad, missing or refused.
type Error struct {
	Field *Field
	Cause error
}

func (e *Error) Error() string {
	var names []string
	if e.Field.Variable != "" {
		names = append(names, e.Field.Variable)
	}
	if e.Field.Flag != "" {
		names = append(names, "--"+e.Field.Flag)
	}
	return fmt.Sprintf("setting %s (%s): %v. Example: %s=%s", e.Field.Parameter, strings.Join(names, ", "),
		e.Cause, e.Field.Parameter, cmp.Or(e.Field.Example, e.Field.Default))
}

func (e *Error) Unwrap() error { return e.Cause }

// Field describes one setting.
type Field struct {
	Parameter string // in the template
	Variable  string // of the function; empty if no function reads it there
	Flag      string // of ingest; empty if it has none
	Help      string
	Default   string
	Example   string
	In        func(*Text) *string
}

// Errorf returns an *Error about this setting.
func (f *Field) Errorf(format string, args ...any) error {
	return &Error{Field: f, Cause: fmt.Errorf(format, args...)}
}

// The settings.
var (
	PartitionKey = &Field{
		Parameter: "PartitionKey", Variable: "PARTITION_KEY", Flag: "partition-key",
		Help:    "`name` of the table's partition key; needed if it also has a sort key",
		Example: "SessionID",
		In:      func(t *Text) *string { return &t.PartitionKey },
	}
	SortKey = &Field{
		Parameter: "SortKey", Variable: "SORT_KEY", Flag: "sort-key",
		Help:    "`name` of the table's sort key, if it has one",
		Example: "CreatedAt",
		In:      func(t *Text) *string { return &t.SortKey },
	}
	TTLAttribute = &Field{
		Parameter: "TtlAttribute", Variable: "TTL_ATTRIBUTE", Flag: "ttl-attribute",
		Help:    "`name` of the table's TTL attribute",
		Default: "ExpiresAt",
		In:      func(t *Text) *string { return &t.TTLAttribute },
	}
	Columns = &Field{
		Parameter: "Columns", Variable: "COLUMNS_SPEC", Flag: "columns",
		Help:    "typed columns, as a `list` of path:type[:name]",
		Example: "UserID:string,CreatedAt:timestamp,order.total:decimal(18,2)",
		In:      func(t *Text) *string { return &t.Columns },
	}
	DeletesField = &Field{
		Parameter: "Deletes", Variable: "DELETES", Flag: "deletes",
		Help:    "`which` deletions to archive: ttl, inferred (for global tables) or all",
		Default: string(DeletesTTL),
		Example: string(DeletesAll),
		In:      func(t *Text) *string { return &t.Deletes },
	}
	ExcludeAttributes = &Field{
		Parameter: "ExcludeAttributes", Variable: "EXCLUDE_ATTRIBUTES", Flag: "exclude-attributes",
		Help:    "attributes to leave out, as a `list` of paths",
		Example: "Token,payment.card",
		In:      func(t *Text) *string { return &t.ExcludeAttributes },
	}
	Only = &Field{
		Parameter: "Only", Variable: "ONLY", Flag: "only",
		Help:    "archive only items that match one of a `list` of path=value or path=prefix*",
		Example: "Type=order,PK=USER#*",
		In:      func(t *Text) *string { return &t.Only },
	}
	Skip = &Field{
		Parameter: "Skip", Variable: "SKIP", Flag: "skip",
		Help:    "leave out items that match one of a `list` of path=value or path=prefix*",
		Example: "Type=lock,PK=CACHE#*",
		In:      func(t *Text) *string { return &t.Skip },
	}
	RetentionDays = &Field{
		Parameter: "RetentionDays", Variable: "RETENTION_DAYS",
		Default: "0",
		Example: "365",
		In:      func(t *Text) *string { return &t.RetentionDays },
	}
	RetentionRules = &Field{
		Parameter: "RetentionRules", Variable: "RETENTION_RULES",
		Example: "Type=session:14,SK=ORDER#*:2555",
		In:      func(t *Text) *string { return &t.RetentionRules },
	}
	Iceberg = &Field{
		Parameter: "Iceberg", Flag: "iceberg",
		Help:    "whether compaction keeps an Iceberg table over the merged files, `on|off`",
		Default: Off,
		Example: On,
		In:      func(t *Text) *string { return &t.Iceberg },
	}
)

// Fields lists every setting.
var Fields = []*Field{
	PartitionKey, SortKey, TTLAttribute, Columns, DeletesField, ExcludeAttributes, Only, Skip,
	RetentionDays, RetentionRules, Iceberg,
}
