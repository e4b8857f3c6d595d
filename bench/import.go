//go:build unix

package main

import (
	"context"
	"fmt"
	"path/filepath"
)

func importSuite(ctx context.Context, s *session) error {
	rows := s.scaled(1_000_000)
	export, err := s.input("export", rows, func(dir string) error { return writeExport(dir, rows) })
	if err != nil {
		return err
	}
	printDuelHead()
	return s.duel(fmt.Sprintf("`import` of %d items", rows), func() (ours, theirs outcome, err error) {
		archive := s.archivePath()
		ours, err = measureWriter(ctx, archive, rows, append(s.verb("import", export), shopKeys...))
		if err != nil {
			return ours, theirs, err
		}
		theirs, err = measureWriter(ctx, archive, rows, duckDBImport(export, archive))
		return ours, theirs, err
	})
}

// duckDBImport writes sorted rows, split by day. The item stays DynamoDB JSON, and is not checked.
func duckDBImport(export, to string) []string {
	return duckDB(fmt.Sprintf(`COPY (
		SELECT Item->>'$.PK.S' AS pk, Item->>'$.SK.S' AS sk, 'imported' AS reason,
			make_timestamp((Item->>'$.ExpiresAt.N')::BIGINT * 1000000) AS expires_at,
			expires_at::DATE AS dt, Item AS item
		FROM read_json(%s, format = 'newline_delimited', columns = {Item: 'JSON'}) ORDER BY dt, pk, sk
		) TO %s (FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1, PARTITION_BY dt)`,
		sqlString(filepath.Join(export, "*.json.gz")), sqlString(filepath.Join(to, "data"))))
}
