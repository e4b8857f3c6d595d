package importer

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/rule"
	"ttlarchive/internal/format"
	"ttlarchive/internal/ingest"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
	"ttlarchive/internal/stream"
	"ttlarchive/internal/ui"
)

// maxTTLDays is five years. DynamoDB never deletes an item whose TTL is older.
const maxTTLDays = 5*365 + 1

// Result counts what an import did. Each item that was read is in exactly one of Archived, Quarantined, Conflicts
// and Skipped.
type Result struct {
	Records     int     `json:"records"`
	Archived    int     `json:"archived"`
	Quarantined int     `json:"quarantined"`
	Files       int     `json:"files"`
	Skipped     Skipped `json:"skipped"`
	// Conflicts counts the items that differ from another of the same life, where nothing tells which is later.
	Conflicts int `json:"conflicts"`
	// Superseded counts the rows of earlier imports that have given way to better evidence.
	Superseded int `json:"superseded"`
	// CompanionFiles counts the files of a backup that hold no items, and were passed over.
	CompanionFiles int `json:"companion_files"`

	// CopiedQuarantine counts those of Quarantined that were in another archive's quarantine.
	CopiedQuarantine int `json:"-"`

	Warnings []string          `json:"-"`
	Manifest *archive.Manifest `json:"-"` // archive.json after the import

	// These count among the archived.
	castErrors, keysOnly, undated, future, beyondRetention, ignoredByTTL int
	// oddTTL counts among the not expired.
	oddTTL int
	// rivalItems counts among the conflicts: those with another item of this import.
	rivalItems int
	// cutShort names the files that end before their scan or query does.
	cutShort []string
	// offPath counts the JSON values that have nothing at Options.Path.
	offPath int
}

// Skipped counts the items that were not stored, by cause.
type Skipped struct {
	NotExpired      int `json:"not_expired"`
	AlreadyArchived int `json:"already_archived"`
	StillInTable    int `json:"still_in_table"`
	Filtered        int `json:"filtered"`
	Erased          int `json:"erased"`
	OutOfRange      int `json:"out_of_range"`
	NotDeleted      int `json:"not_deleted"` // the inserts and updates of an incremental export
}

// add takes in the counts of one source.
func (r *Result) add(source Result) {
	r.Records += source.Records
	r.Quarantined += source.Quarantined
	r.CopiedQuarantine += source.CopiedQuarantine
	r.oddTTL += source.oddTTL
	r.offPath += source.offPath
	r.cutShort = append(r.cutShort, source.cutShort...)
	r.Skipped.NotExpired += source.Skipped.NotExpired
	r.Skipped.Filtered += source.Skipped.Filtered
	r.Skipped.Erased += source.Skipped.Erased
	r.Skipped.OutOfRange += source.Skipped.OutOfRange
	r.Skipped.NotDeleted += source.Skipped.NotDeleted
}

func (r *Result) addIngested(s ingest.Summary) {
	r.Records += s.Records
	r.Quarantined += s.Quarantined
	r.Skipped.Filtered += s.Skipped.Filtered + s.Skipped.ApplicationDelete
	r.Skipped.NotDeleted += s.Skipped.Insert + s.Skipped.Modify
	r.Skipped.Erased += s.Skipped.Erased
}

// String puts the counts in a sentence.
func (r *Result) String() string {
	total := 0
	var causes []string
	for _, cause := range []counted{
		{r.Skipped.NotExpired, "not expired"},
		{r.Skipped.OutOfRange, "outside --from and --to"},
		{r.Skipped.NotDeleted, "not deleted"},
		{r.Skipped.AlreadyArchived, "already archived"},
		{r.Skipped.StillInTable, "still in the table"},
		{r.Skipped.Filtered, "left out by Only or Skip"},
		{r.Skipped.Erased, "erased"},
	} {
		total += cause.n
		if cause.n > 0 {
			causes = append(causes, fmt.Sprintf("%d %s", cause.n, cause.text))
		}
	}
	text := fmt.Sprintf("%s: %d archived in %s, %d skipped",
		ui.Count(r.Records, "item"), r.Archived, ui.Count(r.Files, "file"), total)
	if causes != nil {
		text += " (" + strings.Join(causes, ", ") + ")"
	}
	text += fmt.Sprintf(", %d quarantined", r.Quarantined)
	if r.Conflicts > 0 {
		text += ", " + ui.Count(r.Conflicts, "conflict")
	}
	if r.Superseded > 0 {
		text += "; " + ui.Count(r.Superseded, "earlier row") + " superseded"
	}
	if r.CompanionFiles > 0 {
		text += "; " + ui.Count(r.CompanionFiles, "companion file") + " passed over"
	}
	return text
}

// conflictError says how to settle the conflicts, or is nil if there are none.
func (j *job) conflictError() error {
	r := &j.result
	var errs []error
	for _, cause := range []counted{
		{r.Conflicts - r.rivalItems, "had the key and expiry of a row of the archive but other " +
			"attributes, and nothing tells which is later, so the row stays: pass --replace to take the new item"},
		{r.rivalItems, "had the key and expiry of another item of this import but other attributes, and nothing " +
			"tells which is later, so only one is archived: import the right one by itself, with --replace"},
	} {
		if cause.n > 0 {
			errs = append(errs, errors.New(ui.Count(cause.n, "item")+" "+cause.text))
		}
	}
	if r.rivalItems > 0 && !j.sortKeyKnown {
		errs = append(errs, errors.New("if the table has a sort key, import into a new archive with --sort-key"))
	}
	return errors.Join(errs...)
}

type counted struct {
	n    int
	text string
}

// count notes a row that is being stored.
func (j *job) count(row *format.Row) {
	r := &j.result
	r.Archived++
	if row.CastErrors != nil {
		r.castErrors++
	}
	if row.Item == nil {
		r.keysOnly++
	}
	today := format.Today(j.Now)
	day := row.Day()
	retention := j.settings.RetentionDays
	if j.settings.RetentionRules != nil {
		retention = j.settings.Retention().DaysOf(new(query.Candidate).Stored(row))
	}
	switch {
	case day == format.Undated:
		r.undated++
	case day > today+1:
		r.future++
	case rule.Expires(day, today, retention):
		r.beyondRetention++
	}
	if archive.IsImported(row) && row.DeletedAt == item.NoTime && day != format.Undated && day < today-maxTTLDays {
		r.ignoredByTTL++
	}
}

func (j *job) warn(text string, args ...any) {
	j.result.Warnings = append(j.result.Warnings, fmt.Sprintf(text, args...))
}

// warnings says what was archived, or left out, in a way that the owner may not expect.
func (j *job) warnings() (warnings []string) {
	r := &j.result
	if len(r.cutShort) > 0 {
		warnings = append(warnings, cutShortWarning(r.cutShort))
	}
	if r.offPath > 0 {
		warnings = append(warnings, fmt.Sprintf("%s had nothing at --path '%s': if there are items elsewhere, "+
			"import again with their path", ui.Count(r.offPath, "JSON value"), j.Path))
	}
	if j.Plain && r.Archived > 0 {
		warnings = append(warnings, stream.PlainWarning)
	}
	for _, unmet := range j.ttlPath.Unmet() {
		warning := fmt.Sprintf("no item has %q, which TtlAttribute names: give the table's TTL attribute in "+
			"--ttl-attribute", j.settings.Text.TTLAttribute)
		if unmet.Near != nil {
			warning += ". " + unmet.Near.String()
		}
		warnings = append(warnings, warning)
	}
	for _, warning := range []counted{
		{r.oddTTL, "had a TTL that is neither an epoch nor an ISO 8601 time, and counted as not expired: " +
			"correct the file, or pass --all"},
		{r.CopiedQuarantine, "came from the other archive's quarantine, and went into this one's: " +
			"ttlarchive replay tries each again"},
		{r.keysOnly, "had no old image, so only the keys are archived"},
		{r.castErrors, "had a value that did not fit its typed column: see cast_errors; the value is still in item"},
		{r.undated, "had no TTL, so dt is 1970-01-01"},
		{r.future, "will expire in the future, so dt lies past tomorrow"},
		{r.beyondRetention, j.retentionWarning()},
		{r.ignoredByTTL, "expired more than five years ago, and DynamoDB's TTL never deletes such an item"},
	} {
		if warning.n > 0 {
			warnings = append(warnings, ui.Count(warning.n, "item")+" "+warning.text)
		}
	}
	return append(warnings, j.paths.Warnings()...)
}

func (j *job) retentionWarning() string {
	const effect = ", so a stack's maintainer deletes them in its next run: raise "
	if j.settings.RetentionRules != nil {
		return "are older than the retention of their kind" + effect + "it to keep them"
	}
	return fmt.Sprintf("expired more than %d days ago"+effect+"RetentionDays to keep them", j.settings.RetentionDays)
}

// cutShortWarning cannot be sure of a gap, since nothing in a page says which page it follows.
func cutShortWarning(files []string) string {
	subject := slices.Min(files) + " ends"
	if others := len(files) - 1; others > 0 {
		subject = slices.Min(files) + " and " + ui.Count(others, "other file") + " end"
	}
	return subject + " with LastEvaluatedKey or NextToken, so items may be missing: import the later pages too, " +
		"or run the scan or query again without --max-items, --limit and --no-paginate"
}
