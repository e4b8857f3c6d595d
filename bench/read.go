//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// A question is asked of ttlarchive and of DuckDB, which must print as many rows, or the same count.
type question struct {
	work   string
	ours   []string
	theirs string
}

func readSuite(ctx context.Context, s *session) error {
	rows := s.scaled(1_000_000)
	archive, err := s.input("year", rows, func(dir string) error {
		if err := s.writeShop(ctx, dir, rows, 365, s.scaled(20)); err != nil {
			return err
		}
		_, err := execute(ctx, nil, s.ttlarchive, "compact", "--archive", dir)
		return err
	})
	if err != nil {
		return err
	}
	stored, err := archived(archive)
	if err := errors.Join(err, stored.check(int64(rows))); err != nil {
		return err
	}
	fmt.Printf("%d rows, in %s\n\n", stored.Rows, megabytes(stored.Bytes))
	printDuelHead()
	for _, q := range questions(dataInSQL(archive)) {
		if err := s.ask(ctx, archive, q); err != nil {
			return fmt.Errorf("%s: %w", q.work, err)
		}
	}
	return nil
}

func (s *session) ask(ctx context.Context, archive string, q question) error {
	ourCommand, theirCommand := append([]string{s.ttlarchive, "--archive", archive}, q.ours...), duckDB(q.theirs)
	if !strings.Contains(q.work, "--count") {
		ourCommand, theirCommand = lineCount(ourCommand), lineCount(theirCommand)
	}
	return s.duel(q.work, func() (ours, theirs outcome, _ error) {
		ours, ourErr := measure(ctx, ourCommand...)
		theirs, theirErr := measure(ctx, theirCommand...)
		if err := errors.Join(ourErr, theirErr); err != nil {
			return ours, theirs, err
		}
		if ours.Stdout != theirs.Stdout || ours.Stdout == "0\n" {
			return ours, theirs, fmt.Errorf("it counts %q, and DuckDB %q", ours.Stdout, theirs.Stdout)
		}
		return ours, theirs, nil
	})
}

func questions(data string) []question {
	const (
		key    = "CUSTOMER#0000042"
		email  = "user42@example.com"
		filter = "Type = 'order' AND Total > 400"
		latest = " QUALIFY row_number() OVER (PARTITION BY pk, sk ORDER BY deleted_at DESC) = 1"
	)
	matches := data + " WHERE (item->>'Type') = 'order' AND (item->'Total')::BIGINT > 400"
	asJSON := func(from string) string {
		return "COPY (SELECT * REPLACE (item::JSON AS item, item_types::JSON AS item_types) FROM " + from +
			") TO '/dev/stdout' (FORMAT json)"
	}
	byDay := "SELECT count(*), quantile_disc(epoch(deleted_at) - epoch(expires_at), [0.5, 0.99]) FROM " + data +
		" GROUP BY epoch(deleted_at)::BIGINT // 86400"
	return []question{
		{"`find --pk`", []string{"find", "--pk", key, "--json"}, asJSON(data + " WHERE pk = " + sqlString(key))},
		{"`find --count`", []string{"find", "--count"}, "SELECT count(*) FROM " + data},
		{"`find --filter --count`", []string{"find", "--filter", filter, "--count"}, "SELECT count(*) FROM " + matches},
		{"`find --filter --json`", []string{"find", "--filter", filter, "--json"}, asJSON(matches)},
		{
			"`find --anywhere`", []string{"find", "--anywhere", email, "--json"},
			asJSON(data + " WHERE contains(item, " + sqlString(email) + ")"),
		},
		{"`find --json`", []string{"find", "--json"}, asJSON(data)},
		{"`find --csv`", []string{"find", "--csv"}, "COPY (FROM " + data + ") TO '/dev/stdout' (FORMAT csv)"},
		{"`find --latest`", []string{"find", "--latest", "--json"}, asJSON(data + latest + " ORDER BY pk, sk")},
		{
			"`find --order key`", []string{"find", "--order", "key", "--json"},
			asJSON(data + " ORDER BY pk, sk, deleted_at"),
		},
		{"`stats`", []string{"stats", "--json"}, byDay},
	}
}

// lineCount returns a command that prints how many lines another one prints.
func lineCount(command []string) []string {
	return append([]string{"bash", "-o", "pipefail", "-c", `"$@" | wc -l`, "bash"}, command...)
}
