package archive

import (
	"context"
	"iter"
	"maps"
	"slices"
	"strings"

	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

// File is a data file as a listing shows it.
type File struct {
	store.Object
	format.DataName
}

// Key is the file's key in the store.
func (f File) Key() string { return f.Object.Key }

// Name is the key that fixes the file's content. It is Key, less any version id.
func (f File) Name() string { return f.DataName.Key() }

// Same reports whether two entries are of one object. A file that a job has written has no time or tag yet.
func (f File) Same(other File) bool { return f.Key() == other.Key() && f.Size == other.Size }

// Day is the data files of one day, in the order of their names.
type Day struct {
	Day   format.Day `json:"dt"`
	Files []File     `json:"files"`
}

// SizeOf adds up the sizes of files.
func SizeOf(files []File) (bytes int64) {
	for _, file := range files {
		bytes += file.Size
	}
	return bytes
}

// Pick returns the files that pass a test.
func Pick(files []File, test func(File) bool) []File {
	var picked []File
	for _, file := range files {
		if test(file) {
			picked = append(picked, file)
		}
	}
	return picked
}

// Dates returns the day of each.
func Dates(days []Day) []format.Day {
	dates := make([]format.Day, len(days))
	for i, day := range days {
		dates[i] = day.Day
	}
	return dates
}

// Names returns the Name of each file.
func Names(files []File) []string {
	names := make([]string, len(files))
	for i, file := range files {
		names[i] = file.Name()
	}
	return names
}

// Split divides files into parts of the size of one task.
func (l Limits) Split(files []File) (parts [][]File) {
	var bytes int64
	for _, file := range files {
		if len(parts) == 0 || len(parts[len(parts)-1]) == l.UnitFiles || bytes+file.Size > l.UnitBytes {
			parts = append(parts, nil)
			bytes = 0
		}
		parts[len(parts)-1] = append(parts[len(parts)-1], file)
		bytes += file.Size
	}
	return parts
}

// Change is what some work has done to a day's files, and which of them it has found damaged.
type Change struct {
	Added    []File   `json:"added,omitempty"`
	Removed  []File   `json:"removed,omitempty"`
	Problems Problems `json:"problems,omitempty"`
}

// Apply brings a day's files up to date, in place.
func (c Change) Apply(files []File) []File {
	if len(c.Added)+len(c.Removed) == 0 {
		return files
	}
	removed := make(map[string]bool, len(c.Removed))
	for _, file := range c.Removed {
		removed[file.Key()] = true
	}
	files = slices.DeleteFunc(append(files, c.Added...), func(f File) bool { return removed[f.Key()] })
	sortFiles(files)
	return slices.CompactFunc(files, File.Same)
}

// Add takes in a later change.
func (c *Change) Add(later Change) {
	c.Added = append(c.Added, later.Added...)
	c.Removed = append(c.Removed, later.Removed...)
	if c.Problems == nil {
		c.Problems = Problems{}
	}
	maps.Copy(c.Problems, later.Problems)
}

func sortFiles(files []File) {
	slices.SortFunc(files, func(a, b File) int { return strings.Compare(a.Key(), b.Key()) })
}

// Listing is what lies under data/.
type Listing struct {
	Days   []Day
	Strays []string // keys that are not those of data files
}

// Files returns the data files of all the days.
func (l Listing) Files() (files []File) {
	count := 0
	for _, day := range l.Days {
		count += len(day.Files)
	}
	files = slices.Grow(files, count)
	for _, day := range l.Days {
		files = append(files, day.Files...)
	}
	return files
}

// List returns the data files of a range of days.
func (a *Archive) List(ctx context.Context, days format.Days) (Listing, error) {
	var listing Listing
	parse := func(key string) (format.DataName, bool) {
		if a.noncurrent {
			key, _ = store.SplitVersionKey(key)
		}
		name, isData := format.ParseDataKey(key)
		if !isData {
			listing.Strays = append(listing.Strays, key)
		}
		return name, isData
	}
	for file, err := range walk(ctx, a.store, days, parse) {
		if err != nil {
			return Listing{}, err
		}
		if n := len(listing.Days); n == 0 || listing.Days[n-1].Day != file.Day {
			listing.Days = append(listing.Days, Day{Day: file.Day})
		}
		day := &listing.Days[len(listing.Days)-1]
		day.Files = append(day.Files, file)
	}
	return listing, nil
}

// walk yields the data files of a range of days, in order. It tells them from
// other objects by parse, or if that is nil by format.ParseDataKey.
func walk(
	ctx context.Context, s store.Store, days format.Days, parse func(key string) (format.DataName, bool),
) iter.Seq2[File, error] {
	if parse == nil {
		parse = format.ParseDataKey
	}
	return func(yield func(File, error) bool) {
		for object, err := range s.List(ctx, commonPrefix(days)) {
			if err != nil {
				yield(File{}, err)
				return
			}
			name, isData := parse(object.Key)
			if isData && days.To != nil && name.Day > *days.To {
				return
			}
			if isData && days.Contain(name.Day) && !yield(File{Object: object, DataName: name}, nil) {
				return
			}
		}
	}
}

// commonPrefix is the longest prefix of the keys of all the days.
func commonPrefix(days format.Days) string {
	if days.From == nil || days.To == nil {
		return format.DataPrefix
	}
	from := days.From.Folder(format.DataPrefix)
	to := days.To.Folder(format.DataPrefix)
	n := 0
	for n < len(from) && from[n] == to[n] {
		n++
	}
	return from[:n]
}

// maxSameListings ends the work on a store that goes on listing a file that it
// cannot find. A few are no fault: a retried batch brings back the very same file.
const maxSameListings = 10

// Relist updates a day's files, once one of them has turned out to be gone, with that error.
// The caller keeps unchanged, which counts the listings in a row that have changed nothing.
func (a *Archive) Relist(ctx context.Context, day *Day, unchanged *int, gone error) error {
	listing, err := a.List(ctx, format.OneDay(day.Day))
	if err != nil {
		return err
	}
	files := listing.Files()
	*unchanged++
	if !slices.EqualFunc(files, day.Files, File.Same) {
		*unchanged = 0
	}
	if *unchanged == maxSameListings {
		return gone
	}
	day.Files = files
	return nil
}

// EarliestDays returns the days of the data files, up to the first dated one.
func EarliestDays(ctx context.Context, archive store.Store) (days []format.Day, err error) {
	for file, err := range walk(ctx, archive, format.Days{}, nil) {
		if err != nil {
			return nil, err
		}
		days = append(days, file.Day)
		if file.Day != format.Undated {
			break
		}
	}
	return days, nil
}
