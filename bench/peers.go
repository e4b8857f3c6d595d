//go:build unix

package main

import (
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

//go:embed peers/peer.py
var pythonScript []byte

// pythonPeer returns the command that runs the Python version.
func (s *session) pythonPeer() ([]string, error) {
	python, err := exec.LookPath("python")
	if err != nil {
		return nil, err
	}
	script := filepath.Join(s.dir, "peer.py")
	return []string{python, script}, os.WriteFile(script, pythonScript, 0o600)
}

// duckDB returns the command that runs a statement, without the network.
func duckDB(statement string) []string {
	const offline = "SET autoinstall_known_extensions = false; SET autoload_known_extensions = false;"
	return []string{"duckdb", "-bail", "-csv", "-noheader", "-c", offline + statement}
}

// dataInSQL is the table of an archive's data files.
func dataInSQL(dir string) string {
	return "read_parquet(" + sqlString(filepath.Join(dir, "data", "*", "*.parquet")) + ", hive_partitioning = false)"
}

func sqlString(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

// duckDBPeer returns the command with which DuckDB converts a file of events, into the folder data of dir.
//
// It does less than the archiver: the item stays DynamoDB JSON and is not
// checked, and rows are not sorted, split by day or named by their hash.
func duckDBPeer(input, dir string) []string {
	statement := fmt.Sprintf(`SET threads = 1; SET memory_limit = '2GB'; COPY (
		SELECT r.dynamodb.Keys.SessionID.S AS pk, 'ttl' AS reason,
			to_timestamp(r.dynamodb.ApproximateCreationDateTime) AS deleted_at,
			r.dynamodb.OldImage AS item, r.awsRegion AS source_region,
			r.eventID AS event_id, r.dynamodb.SequenceNumber AS sequence_number
		FROM (SELECT unnest(Records) AS r FROM read_json(%s, format = 'newline_delimited',
			maximum_object_size = 7000000, columns = {
			Records: 'STRUCT(eventID VARCHAR, eventName VARCHAR, awsRegion VARCHAR,
				userIdentity STRUCT(type VARCHAR, principalId VARCHAR),
				dynamodb STRUCT(ApproximateCreationDateTime DOUBLE, Keys STRUCT(SessionID STRUCT(S VARCHAR)),
					OldImage JSON, SequenceNumber VARCHAR))[]'}))
		WHERE r.eventName = 'REMOVE' AND r.userIdentity.type = 'Service'
			AND r.userIdentity.principalId = 'dynamodb.amazonaws.com'
	) TO %s (FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1);`,
		sqlString(input), sqlString(filepath.Join(dir, "data", "all.parquet")))
	return duckDB(statement)
}

// ranOutOfMemory reports whether DuckDB gave up at its memory limit, as it does on items with no fixed shape.
func ranOutOfMemory(err error) bool {
	return err != nil && strings.Contains(err.Error(), "Out of Memory Error")
}
