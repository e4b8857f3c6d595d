//go:build unix

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// The contestants.
const (
	archiverName = "The archiver"
	typedName    = "With three typed columns"
	ingestName   = "`ingest`"
	usualName    = "Go, the usual way"
	pythonName   = "Python"
	duckDBName   = "DuckDB"
)

// batchesInFile make a file of about 48 MB.
const batchesInFile = 8

// A contestant is a command, with the variables that it needs.
type contestant struct {
	name      string
	command   []string
	variables []string
}

func functionSuite(ctx context.Context, s *session) error {
	archiver, archiverErr := s.build(ctx, "cmd/archiver")
	usual, usualErr := s.build(ctx, "bench/peers/usualfunction")
	python, pythonErr := s.pythonPeer()
	if err := errors.Join(archiverErr, usualErr, pythonErr); err != nil {
		return err
	}
	const columns = "COLUMNS_SPEC=SessionID:string:id,ExpiresAt:bigint:ttl,ExpiresAt:timestamp:expiry"
	contestants := []contestant{
		{name: archiverName, command: []string{archiver}},
		{name: typedName, command: []string{archiver}, variables: []string{columns}},
		{name: usualName, command: []string{usual}},
		{name: pythonName, command: python},
	}
	board, err := s.race(ctx, contestants, s.raceFunctions)
	if err != nil {
		return err
	}
	board.print(mean)
	return nil
}

func ingestSuite(ctx context.Context, s *session) error {
	usual, usualErr := s.build(ctx, "bench/peers/usualcommand")
	python, pythonErr := s.pythonPeer()
	if err := errors.Join(usualErr, pythonErr); err != nil {
		return err
	}
	input, dir := s.eventsPath(), s.archivePath()
	contestants := []contestant{
		{name: ingestName, command: []string{s.ttlarchive, "ingest", input, "--archive", dir}},
		{name: usualName, command: []string{usual, input, dir}},
		{name: pythonName, command: append(python, input, dir)},
		{name: duckDBName, command: duckDBPeer(input, dir)},
	}
	board, err := s.race(ctx, contestants, s.raceCommands)
	if err != nil {
		return err
	}
	board.print(middle)
	return nil
}

// A heat has the contestants take turns on the batches of one workload.
type heat func(ctx context.Context, contestants []contestant, batches [][]byte, costs samples) error

// race runs a heat for each workload.
func (s *session) race(ctx context.Context, contestants []contestant, run heat) (*scoreboard, error) {
	board := &scoreboard{contestants: contestants, costs: map[string]samples{}}
	for _, w := range workloads {
		batches, err := w.batches(ctx, s, s.scaled(batchesInFile))
		if err == nil {
			err = run(ctx, contestants, batches, board.column(w.name))
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", w.name, err)
		}
	}
	return board, nil
}

// raceFunctions gives each batch to one warm process of each function in turn.
func (s *session) raceFunctions(ctx context.Context, contestants []contestant, batches [][]byte, costs samples) error {
	var functions []*function
	for _, c := range contestants {
		f, err := s.startFunction(ctx, c.command, c.variables...)
		if err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		defer f.stop()
		functions = append(functions, f)
		// Two batches are not counted: they make the connection, and grow the heap.
		if _, err := f.invoke(batches[0], batches[len(batches)-1]); err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
	}
	for _, batch := range batches {
		for i, c := range contestants {
			spent, err := functions[i].invoke(batch)
			if err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
			costs.add(c.name, spent)
		}
	}
	return nil
}

// raceCommands has each command in turn convert one file of all the batches into a new directory, on one core.
func (s *session) raceCommands(ctx context.Context, contestants []contestant, batches [][]byte, costs samples) error {
	events := append(bytes.Join(batches, []byte("\n")), '\n')
	if err := os.WriteFile(s.eventsPath(), events, 0o600); err != nil {
		return err
	}
	for range s.scaled(3) {
		for _, c := range contestants {
			spent, err := convert(ctx, c.command, s.archivePath(), countRecords(events))
			if c.name == duckDBName && ranOutOfMemory(err) {
				continue
			}
			if err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
			costs.add(c.name, spent)
		}
	}
	return nil
}

// convert checks that the command writes a row into dir for each record, and removes dir again.
func convert(ctx context.Context, command []string, dir string, records int64) (cost, error) {
	defer discard(dir)
	if err := os.MkdirAll(filepath.Join(dir, "data"), 0o700); err != nil {
		return cost{}, err
	}
	process, err := measure(ctx, onOneCore(command...)...)
	if err != nil {
		return cost{}, err
	}
	written, err := archived(dir)
	spent := cost{cpu: process.CPU, peakBytes: process.PeakBytes, fileBytes: written.Bytes}
	return spent, errors.Join(err, written.check(records))
}
