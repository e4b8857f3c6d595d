package importer

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/stream/input"
	"ttlarchive/internal/ui"
)

// companionFiles are what Hadoop, Data Pipeline and dynamodump put beside the items of a backup.
var companionFiles = []string{"_SUCCESS", "manifest", "schema.json"}

// source is one file of items.
type source struct {
	input.File
	// These are nil unless the file is part of an export.
	export *export
	entry  *manifestEntry
	// unchecked marks a data file of an export that came without its manifest.
	unchecked bool
}

// findSources turns the arguments into files and other archives.
// An export is read by its manifest, and not by what lies in its folder.
func (j *job) findSources(ctx context.Context) (_ []source, archives []*archive.Archive, _ error) {
	// The arguments are taken together, since a shell's * names each part of an export on its own.
	var files []input.File
	named := map[string]bool{}
	for _, name := range j.Sources {
		found, err := j.Finder.Files(ctx, name)
		if err != nil {
			j.noteProblem(name, err)
		}
		other, err := j.openOtherArchive(ctx, name, found)
		if err != nil {
			return nil, nil, err
		}
		if other != nil {
			archives = append(archives, other)
			continue
		}
		for _, file := range found {
			if !named[cleanName(file)] {
				named[cleanName(file)] = true
				files = append(files, file)
			}
		}
	}
	sources, err := j.expandExports(ctx, files)
	return sources, archives, cmp.Or(err, ctx.Err())
}

// cleanName is the same for x/a and ./x/a.
func cleanName(file input.File) string { return input.Join(file.Name, ".") }

// expandExports returns the data files of each export among the files, and the files that belong to none.
func (j *job) expandExports(ctx context.Context, files []input.File) ([]source, error) {
	var sources []source
	exportFolders := map[string]bool{}
	for _, file := range files {
		folder := input.Join(file.Name, "..")
		if !slices.Contains(exportMarks, input.Base(file.Name)) || exportFolders[folder] {
			continue
		}
		exportFolders[folder] = true
		e, err := openExport(ctx, j.Finder, folder)
		if err == nil {
			err = e.checkUsable(j.All)
		}
		if err != nil {
			j.noteProblem(folder, err)
			continue
		}
		if err := j.adopt(e); err != nil {
			return nil, err
		}
		found, problems := e.dataFiles(ctx, j.Finder)
		sources = append(sources, found...)
		j.problems = append(j.problems, problems...)
	}

	return append(sources, j.otherFiles(files, sources, exportFolders)...), nil
}

// otherFiles returns the files that belong to none of the exports in these folders.
func (j *job) otherFiles(files []input.File, ofExports []source, exportFolders map[string]bool) (sources []source) {
	listed := map[string]bool{}
	for _, s := range ofExports {
		listed[cleanName(s.File)] = true
	}
	dataFolders := map[string]bool{}
	for folder := range exportFolders {
		dataFolders[input.Join(folder, "data")] = true
		if input.Base(input.Join(folder, "..")) == exportsFolder {
			dataFolders[input.Join(folder, "../data")] = true // of incremental exports
		}
	}
	var unchecked, unlisted int
	for _, file := range files {
		folder := input.Join(file.Name, "..")
		switch {
		case listed[cleanName(file)], exportFolders[folder] && isExportsOwn(input.Base(file.Name)):
		case len(files) > 1 && slices.Contains(companionFiles, input.Base(file.Name)):
			j.result.CompanionFiles++
		case dataFolders[folder]:
			unlisted++
		case isExportData(file.Name):
			unchecked++
			sources = append(sources, source{File: file, unchecked: true})
		default:
			sources = append(sources, source{File: file})
		}
	}
	if unchecked > 0 {
		j.warn("%s of an export came without its manifest, so nothing shows that the export is whole: "+
			"name the folder that holds %s", ui.Count(unchecked, "data file"), summaryFile)
	}
	if unlisted > 0 && j.problems == nil {
		j.warn("left out %s in an export's folder that no manifest lists", ui.Count(unlisted, "file"))
	}
	return sources
}

// isExportsOwn reports whether DynamoDB puts a file of this name beside an export's data.
func isExportsOwn(name string) bool {
	return slices.Contains(exportMarks, name) || strings.HasPrefix(name, "manifest-")
}

func isExportData(name string) bool {
	return strings.Contains(filepath.ToSlash(name), exportsFolder+"/") && input.Base(input.Join(name, "..")) == "data"
}

// adopt checks that an export is of the archive's table.
func (j *job) adopt(e *export) error {
	if err := j.adoptTable(e.table()); err != nil {
		return fmt.Errorf("%s: this export is %w", e.folder, err)
	}
	if e.isFiltered() {
		j.warn("%s: this export was made with a filter, so it may lack items, or attributes of them", e.folder)
	}
	if j.Plain {
		return fmt.Errorf("%s: the items of an export have types: leave out --plain", e.folder)
	}
	if j.Path != nil {
		return fmt.Errorf("%s: the items of an export are found without a path: leave out --path", e.folder)
	}
	return nil
}

// adoptTable checks a source's table, which may be unknown, against the archive's.
func (j *job) adoptTable(table string) error {
	switch {
	case j.table == "":
		j.table = table
	case table != "" && table != j.table && !j.AnyTable:
		return fmt.Errorf("of the table %q, but the archive holds %q: use another archive, or pass --any-table",
			table, j.table)
	}
	return nil
}
