//go:build e2e

package e2e

// keptUnused says why a right stays although no test uses it. A right reads "principal action resource", and each
// pattern is a regular expression.
var keptUnused = []struct{ rights, reason string }{
	{
		`ArchiverRole (s3:ListBucket {failures}/\*|s3:PutObject {failures})`,
		"grants nothing, and keeps the statement in the form that Lambda documents for a failure destination",
	},
	{
		`(MaintainerRole|WorkerRole|OperatorPolicy) s3:(GetObject|DeleteObjectVersion) {archive}/undo/\*`,
		"reads and destroys what an earlier erasure kept of a version, for a later one or when UndoDays are over",
	},
	{
		`(MaintainerRole|OperatorPolicy) s3:DeleteObject {archive}/state/\*`,
		"removes progress that is out of date, and what a job has left behind",
	},
	{
		`(MaintainerRole|WorkerRole) s3:DeleteObjectVersion {archive}/state/keys/\*`,
		"whoever replaces an indexed file destroys the key index's versions; in the tests, another may have done so",
	},
	{
		`OperatorPolicy s3:(Get|Delete)ObjectVersion {archive}/state/\*`,
		"destroys the key index's versions, and shares a statement to keep the policy within its size",
	},
	{
		`(MaintainerRole|WorkerRole|OperatorPolicy) glue:DeleteTable .*|` +
			`WorkerRole s3:DeleteObject {archive}/iceberg/current.json`,
		"whoever first finds Iceberg turned off removes the table; in the tests, another has done so",
	},
	{
		`WorkerRole (glue:CreateTable .*|glue:GetTable {view}_raw)`,
		"whoever first publishes the Iceberg table creates its entry; in the tests, another has done so",
	},
	{
		`(MaintainerRole|OperatorPolicy) glue:UpdateTable {view}_outlying`,
		"names a day past tomorrow, once a row has one",
	},
	{`WorkerRole s3:PutObject {archive}/archive.json`, "a merge records a column of its inputs that is not there yet"},
	{`WorkerRole s3:GetObjectVersion {archive}/quarantine/\*`, "verify looks into a deleted quarantine object"},
	{
		`MaintainerRole states:(StartExecution|DescribeExecution) .*`,
		"hands over what a run of 15 minutes cannot finish, with the client of compact --remote",
	},
	{
		`(MaintainerRole|WorkerRole|ReaderRole|OperatorPolicy|ReleasePolicy) s3:\w+ {archive}/(holds|releases)/\*`,
		"places, reads, repairs and releases holds; placing one takes 30 seconds, so tests in one process do that",
	},
	{`OperatorPolicy states:StopExecution .*`, "jobs --stop; the job of the manual's example has ended by then"},
	{`OperatorPolicy kms:DescribeKey .*`, "check tells whose key encrypts the table; no table of the tests has one"},
	{
		`QueryPolicy athena:\w+ .*|QueryPolicy glue:(GetDatabases?|GetTables) .*`,
		"Athena's console and drivers browse tables, list saved and past queries, stop a query and stream its result",
	},
}
