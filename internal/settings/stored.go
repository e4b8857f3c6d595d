package settings

import (
	"errors"
	"slices"
	"strings"

	json "github.com/go-json-experiment/json/v1"

	"ttlarchive/internal/item"
)

// stored is a Text in archive.json.
type stored struct {
	plainText
	// FullPaths means that ExcludeAttributes and Skip are read as they are typed. Without it, their brackets
	// and quotes are parts of names, and so is a * in Skip. It is written only where that makes a difference.
	FullPaths bool `json:"full_paths,omitzero"`
}

// plainText is a Text without its methods.
type plainText Text

// MarshalJSON implements json.Marshaler.
func (t Text) MarshalJSON() ([]byte, error) {
	var content strings.Builder
	encoder := json.NewEncoder(&content)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(stored{plainText: plainText(t), FullPaths: t.asNames() != t})
	return []byte(content.String()), err
}

// UnmarshalJSON reads stored settings, and spells them so that they keep their meaning. It gives Iceberg
// its default if an earlier release has left it out, so that the same settings compare as equal.
func (t *Text) UnmarshalJSON(content []byte) error {
	read := stored{plainText: plainText(*t)}
	read.Iceberg = Iceberg.Default
	err := json.Unmarshal(content, &read)
	*t = Text(read.plainText)
	if !read.FullPaths {
		*t = t.asNames()
	}
	return err
}

// asNames escapes what would make the settings drop more than they do without FullPaths.
// Only and Columns need none of this, since a path that finds more makes them keep more.
func (t Text) asNames() Text {
	t.ExcludeAttributes = editList(t.ExcludeAttributes, excludedAsNames)
	t.Skip = editList(t.Skip, skippedAsNames)
	return t
}

func editList(list string, edit func(entry string) string) string {
	entries := item.Split(list, ',')
	for i, entry := range entries {
		entries[i] = edit(entry)
	}
	return strings.Join(entries, ",")
}

func excludedAsNames(entry string) string {
	names, err := item.ParseStoredPath(entry)
	typed, _ := item.ParsePath(entry)
	if err != nil || len(typed.Readings()) == 1 {
		return entry
	}
	return names.Typed()
}

func skippedAsNames(entry string) string {
	path, value, found := item.Cut(entry, '=')
	names, err := item.ParseStoredPath(path)
	typed, _ := item.ParsePath(path)
	if !found || err != nil || len(typed.Readings()) == 1 && !typed.Spreads() {
		return entry
	}
	return names.WithPlainStars().Typed() + "=" + value
}

// ErrWouldDropMore is the cause with which CheckKeepsMeaning refuses.
var ErrWouldDropMore = errors.New("this release would drop more for it than the last did")

// CheckKeepsMeaning returns an *Error if settings that are given again, as by a deploy, still have an entry
// whose brackets, quotes or * were parts of names when it was stored.
func (t Text) CheckKeepsMeaning(before Text) error {
	asNames := t.asNames()
	for _, field := range []*Field{ExcludeAttributes, Skip} {
		earlier := item.Split(*field.In(&before), ',')
		escaped := item.Split(*field.In(&asNames), ',')
		for i, entry := range item.Split(*field.In(&t), ',') {
			if entry != escaped[i] && slices.Contains(earlier, escaped[i]) && !slices.Contains(earlier, entry) {
				return field.Errorf("the entry %s was stored when it named just one attribute, so %w. To keep its "+
					"meaning, write %s. To drop more, use the other spelling: a.0 for a[0], or a[*] for a.*",
					entry, ErrWouldDropMore, escaped[i])
			}
		}
	}
	return nil
}
