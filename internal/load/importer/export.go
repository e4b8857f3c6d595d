package importer

import (
	"bytes"
	"context"
	"crypto/md5"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
	"time"

	json "github.com/go-json-experiment/json/v1"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"ttlarchive/internal/item"
	"ttlarchive/internal/store"
	"ttlarchive/internal/stream/input"
)

const (
	exportsFolder = "AWSDynamoDB"
	summaryFile   = "manifest-summary.json"
	manifestFile  = "manifest-files.json"
	copyAgain     = "copy the export again, or make a new one"
)

// exportMarks are the files that show a folder to be an export. DynamoDB writes _started first.
var exportMarks = []string{summaryFile, manifestFile, "_started"}

// export is what DynamoDB's ExportTableToPointInTime wrote.
type export struct {
	folder  string
	summary exportSummary
	entries []manifestEntry
}

type exportSummary struct {
	TableARN            string          `json:"tableArn"`
	ItemCount           int64           `json:"itemCount"`
	OutputFormat        string          `json:"outputFormat"`
	ExportType          string          `json:"exportType"`
	OutputView          string          `json:"outputView"`
	ExportTime          time.Time       `json:"exportTime"`
	ExportFromTime      time.Time       `json:"exportFromTime"`
	FilterSpecification json.RawMessage `json:"filterSpecification"`
}

type manifestEntry struct {
	ItemCount int64  `json:"itemCount"`
	MD5       []byte `json:"md5Checksum"`
	Key       string `json:"dataFileS3Key"`
}

func openExport(ctx context.Context, finder input.Finder, folder string) (*export, error) {
	e := &export{folder: folder}
	summaries, err := readManifest[exportSummary](ctx, finder, folder, summaryFile)
	if err != nil {
		return nil, err
	}
	if len(summaries) != 1 || summaries[0].OutputFormat == "" {
		return nil, fmt.Errorf("%s is not the summary of an export: %s", summaryFile, copyAgain)
	}
	e.summary = summaries[0]
	e.entries, err = readManifest[manifestEntry](ctx, finder, folder, manifestFile)
	return e, err
}

// readManifest returns the JSON values in one file of an export.
func readManifest[T exportSummary | manifestEntry](
	ctx context.Context, finder input.Finder, folder, name string,
) ([]T, error) {
	files, err := finder.Files(ctx, input.Join(folder, name))
	if isMissing(err) || err == nil && input.Base(files[0].Name) != name {
		return nil, fmt.Errorf("%s is missing, so the export has failed, is still running, or was not copied whole: "+
			"wait for it to complete, or %s", name, copyAgain)
	}
	if err != nil {
		return nil, err
	}
	content, err := files[0].Open()
	if err != nil {
		return nil, err
	}
	defer content.Close()
	var values []T
	decoder := json.NewDecoder(transform.NewReader(content, unicode.BOMOverride(transform.Nop)))
	for {
		var value T
		err := decoder.Decode(&value)
		if errors.Is(err, io.EOF) {
			return values, nil
		}
		if err != nil {
			return nil, fmt.Errorf("%s cannot be read (%w): %s", name, err, copyAgain)
		}
		values = append(values, value)
	}
}

func isMissing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, input.ErrNoFiles)
}

func (e *export) isIncremental() bool { return e.summary.ExportType == "INCREMENTAL_EXPORT" }

// moment is the time as of which the export shows its items, or 0 if it does not say.
// An incremental export's old images are those at the start of its window.
func (e *export) moment() item.Time {
	at := e.summary.ExportTime
	if e.isIncremental() {
		at = e.summary.ExportFromTime
	}
	if at.IsZero() {
		return 0
	}
	return item.TimeOf(at)
}

func (e *export) isFiltered() bool {
	return e.summary.FilterSpecification != nil && string(e.summary.FilterSpecification) != "null"
}

// table returns the name in arn:PARTITION:dynamodb:REGION:ACCOUNT:table/NAME.
func (e *export) table() string {
	_, name, _ := strings.Cut(e.summary.TableARN, ":table/")
	return name
}

func (e *export) checkUsable(all bool) error {
	switch {
	case e.summary.OutputFormat != "DYNAMODB_JSON" && e.summary.OutputFormat != "ION":
		return fmt.Errorf("this export's format is %q, which cannot be read: export the table again with "+
			`--export-format DYNAMODB_JSON, which the console calls "DynamoDB JSON"`, e.summary.OutputFormat)
	case e.isIncremental() && e.summary.OutputView == "NEW_IMAGE" && !all:
		return errors.New("this export has only the keys of deleted items: export again with the view type " +
			"NEW_AND_OLD_IMAGES, or pass --all to archive the keys alone")
	}
	return nil
}

// dataFiles returns the files that the manifest lists, and a problem for each that is missing.
func (e *export) dataFiles(ctx context.Context, finder input.Finder) (found []source, problems []error) {
	// The manifest gives keys in the bucket that was written to, and the export may have been copied since.
	folder := input.Join(e.folder, "data")
	if e.isIncremental() {
		folder = input.Join(e.folder, "../data") // all incremental exports to one prefix share it
	}
	files, err := finder.Files(ctx, folder+"/")
	if err != nil && !isMissing(err) {
		return nil, []error{fmt.Errorf("%s: %w", folder, err)}
	}
	byName := map[string]input.File{}
	for _, file := range files {
		byName[input.Base(file.Name)] = file
	}

	var items int64
	for i := range e.entries {
		entry := &e.entries[i]
		items += entry.ItemCount
		name := path.Base(entry.Key)
		if file, exists := byName[name]; exists {
			found = append(found, source{File: file, export: e, entry: entry})
		} else {
			problems = append(problems, fmt.Errorf("%s: this file of the export is missing, with %d of its items: %s",
				input.Join(folder, name), entry.ItemCount, copyAgain))
		}
	}
	if items != e.summary.ItemCount {
		problems = append(problems, fmt.Errorf("%s: it lists %d items, but %s says that the export has %d: %s",
			input.Join(e.folder, manifestFile), items, summaryFile, e.summary.ItemCount, copyAgain))
	}
	return found, problems
}

// checkedCopy returns a copy of a data file that has the manifest's checksum. The file is checked
// before any item is read from it, since a damaged one could give a wrong item that looks right.
func (m *manifestEntry) checkedCopy(content io.Reader) (*store.TempFile, error) {
	copied, err := store.NewTempFile()
	if err != nil {
		return nil, fmt.Errorf("copy it to a temporary file (TMPDIR can name another place): %w", err)
	}
	hash := md5.New()
	_, err = io.Copy(io.MultiWriter(copied, hash), content)
	if err == nil && !bytes.Equal(hash.Sum(nil), m.MD5) {
		err = fmt.Errorf("its MD5 checksum is not the manifest's, so it is damaged, and its %d items are left out: %s",
			m.ItemCount, copyAgain)
	}
	if err != nil {
		copied.Remove()
		return nil, err
	}
	return copied, nil
}
