// Package importer archives items that have no stream record: those of a table
// export, of a scan, or of another archive.
//
// An import has three steps. It reads the sources, and turns each item that is wanted into a row, as ingest
// does. It reads what the archive holds of the same lives, a life being a key and an expiry. Then it goes through
// both in the order of expiry, and keeps the best evidence of each deletion. It stores a better row first, then
// records in the ledger which row that has beaten, and only then replaces the loser's file.
// Nothing records how far it came: a second run finds that in the archive.
package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/rowsort"
	"ttlarchive/internal/aws/livetable"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/load"
	"ttlarchive/internal/query"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/settings/pathcheck"
	"ttlarchive/internal/stream/input"
	"ttlarchive/internal/ui"
)

// Options says what to import.
type Options struct {
	Sources   []string
	Finder    input.Finder
	Overrides load.Overrides
	AnyTable  bool // accept an export or an archive of another table than the archive's
	Plain     bool // the items have no type tags
	Replace   bool // a new item wins where nothing tells whether it is later than the archive's
	DryRun    bool

	// Path, if set, is where the items lie in each JSON value.
	Path *item.Path
	// Ion is stream.ItemOptions.Ion.
	Ion func(io.Reader) io.Reader

	// An item is taken if its TTL has passed at Now, or All is set, and its expiry lies between From and To.
	Now      time.Time
	All      bool
	From, To query.End

	// AbsentFrom, if set, names a table in AWS whose items are left out.
	AbsentFrom string
	// StreamTable, if set, names a table in AWS whose items are left out if its TTL is going to delete them.
	StreamTable string
	AWS         aws.Config
}

// job is one import.
type job struct {
	reporter ui.Reporter // hears only of the files of items, and of their bad records
	Options
	archive  *archive.Archive
	intake   *load.Intake
	settings settings.Settings // the intake's, with the names of the keys filled in
	// sortKeyKnown is false if nothing says whether the table has a sort key.
	sortKeyKnown bool
	live         *livetable.Table
	table        string // as the archive or an export names it
	sorter       *rowsort.Sorter
	origins      origins

	mu               sync.Mutex // guards the rest while the sources are read
	result           Result
	problems         []error // of sources; none of them stops the others
	paths            *pathcheck.SettingsSurvey
	ttlPath          *pathcheck.Survey
	earliest, latest item.Time // the expiries of the rows in the sorter
	sorted           int
}

// Run imports the sources. A source that is damaged or missing does not stop the others: Run then
// returns what it did beside the error. The result is nil if the import did not come to its end.
func Run(ctx context.Context, a *archive.Archive, options Options) (*Result, error) {
	j := &job{Options: options, archive: a, sorter: rowsort.New(byLife, a.Limits.SortBytes)}
	defer j.sorter.Close()
	j.reporter = ui.From(ctx)
	ctx = ui.Quiet(ctx)
	if err := j.prepare(ctx); err != nil {
		return nil, err
	}
	if err := j.readAll(ctx); err != nil {
		return nil, errors.Join(append(j.problems, err)...)
	}
	if err := j.intake.PutTombstones(ctx); err != nil {
		return nil, err
	}
	if err := j.readArchive(ctx); err != nil {
		return nil, fmt.Errorf("%w\nNothing is imported, since the archive cannot tell which items it holds", err)
	}
	if err := j.storeNewRows(ctx); err != nil {
		return nil, fmt.Errorf("%w\nNot every item is stored. Run the command again: it skips those that are", err)
	}
	if j.result.Superseded > 0 && !j.DryRun {
		j.problems = append(j.problems, a.PruneIndex(ctx))
	}
	j.result.Manifest = j.intake.Manifest()
	j.result.Warnings = append(j.result.Warnings, j.warnings()...)
	return &j.result, errors.Join(append(j.problems, j.conflictError())...)
}

// readAll puts the rows of all the sources into the sorter.
func (j *job) readAll(ctx context.Context) error {
	files, archives, err := j.findSources(ctx)
	if err != nil {
		return err
	}
	if err := j.nameKeys(ctx, archives); err != nil {
		return err
	}
	if len(files) > 0 && j.settings.PartitionKey == "" {
		return settings.PartitionKey.Errorf("an item does not say which attribute is its partition key: name it, " +
			"and with --sort-key the sort key, if the table has one")
	}
	// Reading quarantines the damaged items, and counts the erased ones. A new archive starts with a ledger.
	if !j.DryRun && j.archive.MustExist(ctx) == nil {
		if err := j.archive.BeginWriting(ctx); err != nil {
			return fmt.Errorf("%w. Nothing is imported", err)
		}
	}
	if err := j.readSources(ctx, files); err != nil {
		return err
	}
	for _, other := range archives {
		if err := j.readOtherArchive(ctx, other); err != nil {
			return err
		}
	}
	return nil
}

func (j *job) prepare(ctx context.Context) (err error) {
	j.intake, err = load.NewIntake(ctx, j.archive, j.Overrides)
	if err != nil {
		return err
	}
	if j.DryRun {
		j.intake.DryRun()
	}
	j.settings = *j.intake.Settings
	j.table = j.intake.Options.Table
	j.paths = pathcheck.ForSettings(&j.settings)
	j.ttlPath = pathcheck.New(j.settings.TTLAttribute)
	if j.AbsentFrom != "" {
		j.live, _, err = livetable.Open(ctx, j.AWS, j.AbsentFrom, lookUpsInFlight)
		if err != nil {
			return fmt.Errorf("--absent-from: %w", err)
		}
	}
	return nil
}

// nameKeys completes the settings, since an item does not say which attributes are its keys.
func (j *job) nameKeys(ctx context.Context, others []*archive.Archive) error {
	s := &j.settings
	known, err := archive.StoredKeys(ctx, j.archive.Store())
	if err != nil {
		return err
	}
	for _, other := range others {
		theirs, err := archive.StoredKeys(ctx, other.Store())
		if err != nil {
			continue // reading its rows reports that
		}
		known = cmp.Or(known, theirs)
		ours := keyNames(known.Partition.Name, known.Sort.Name)
		if s.PartitionKey != "" {
			ours = keyNames(s.PartitionKey, cmp.Or(s.SortKey, known.Sort.Name))
		}
		if names := keyNames(theirs.Partition.Name, theirs.Sort.Name); theirs != (format.Keys{}) && names != ours {
			return fmt.Errorf("%s: the keys of its rows are %s, but this archive's are %s: use another archive",
				other.Store().URL(""), names, ours)
		}
	}
	if known == (format.Keys{}) && j.live != nil {
		known = j.live.Keys
	}
	_, sortKeyGiven := j.Overrides[settings.SortKey]
	j.sortKeyKnown = sortKeyGiven || s.SortKey != "" || known != format.Keys{}
	if s.PartitionKey == "" {
		s.PartitionKey = known.Partition.Name
	}
	if s.SortKey == "" {
		s.SortKey = known.Sort.Name
	}
	if j.live != nil && (j.live.Keys.Partition.Name != s.PartitionKey || j.live.Keys.Sort.Name != s.SortKey) {
		return settings.PartitionKey.Errorf("the keys are %s, but those of the table %q are %s: "+
			"name the items' own table in --absent-from", keyNames(s.PartitionKey, s.SortKey), j.AbsentFrom,
			keyNames(j.live.Keys.Partition.Name, j.live.Keys.Sort.Name))
	}
	return s.CheckKeysKept(s.PartitionKey, s.SortKey)
}

func keyNames(partition, sort string) string {
	if sort == "" {
		return fmt.Sprintf("%q", partition)
	}
	return fmt.Sprintf("%q and %q", partition, sort)
}

// noteProblem records a problem of one file or argument.
func (j *job) noteProblem(name string, err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.problems = append(j.problems, fmt.Errorf("%s: %w", name, err))
}
