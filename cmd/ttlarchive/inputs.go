package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"ttlarchive/internal/stream"
	"ttlarchive/internal/stream/input"
	"ttlarchive/internal/ui"
	"ttlarchive/internal/ui/display"
)

func (a *app) finder() input.Finder { return input.Finder{Stdin: a.stdin, OpenStore: a.openStore} }

// readInputs calls visit for the records of each file. A file that is bad does
// not stop the others, but an error from visit does.
func (a *app) readInputs(
	ctx context.Context, names []string, visit func(file string, record *stream.Record) error,
) error {
	var errs []error
	for _, name := range names {
		files, err := a.finder().Files(ctx, name)
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", name, err))
		}
		for _, file := range files {
			var stopped error
			err := a.readInput(file, func(record *stream.Record) error {
				stopped = visit(file.Name, record)
				return stopped
			})
			if err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", file.Name, err))
			}
			if stopped != nil || ctx.Err() != nil {
				return errors.Join(append(errs, ctx.Err())...)
			}
		}
	}
	return errors.Join(errs...)
}

func (a *app) readInput(file input.File, visit func(*stream.Record) error) error {
	content, err := file.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	bar := display.NewByteBar(a.Printer, file.Name, file.Size)
	defer bar.Finish()

	records := 0
	contents, err := stream.Read(io.TeeReader(content, bar), func(record *stream.Record) error {
		records++
		return visit(record)
	})
	if _, cut := errors.AsType[*stream.InputError](err); cut && records > 0 {
		err = fmt.Errorf("%w. Only the %s before that could be read: "+
			"fix the file and run the command again", err, ui.Count(records, "record"))
	} else if cut {
		err = fmt.Errorf("%w, so no stream records could be read: "+
			"give a file of JSON events, in UTF-8 or in UTF-16 with a byte order mark", err)
	}
	for _, gap := range contents.Gaps {
		err = errors.Join(err, gap)
	}
	return err
}
