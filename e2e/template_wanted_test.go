//go:build e2e

package e2e

import (
	"cmp"
	"fmt"
	"strings"

	"ttlarchive/internal/format"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
)

// wantedStack is what a stack should work with, derived from its parameters without the template's help.
type wantedStack struct {
	values                     map[string]string
	table, tableARN, stream    string
	archiveURL, bucket, folder string // the last two are ARNs
	database, workGroup, view  string
}

func wantStack(values map[string]string) wantedStack {
	w := wantedStack{
		values: values, table: "SessionsTable", tableARN: "SessionsTable.Arn", stream: "SessionsTable.StreamArn",
		archiveURL: "s3://ArchiveBucket", bucket: "ArchiveBucket.Arn",
		database:  cmp.Or(values["ExistingDatabase"], "ttl_archive_51af3dc0"),
		workGroup: cmp.Or(values["ExistingWorkGroup"], "My-Stack-archive"),
		view:      values["TablePrefix"] + "deletions",
	}
	if stream := cmp.Or(values["StreamArn"], values["KinesisStreamArn"]); stream != "" {
		w.table = "Orders.v2"
		w.stream = stream
		account := strings.Split(stream, ":")[4]
		w.tableARN = strings.Replace(w.arn("dynamodb", "table/Orders.v2"), "123456789012", account, 1)
	}
	if bucket := values["ExistingBucket"]; bucket != "" {
		w.archiveURL, w.bucket = "s3://"+bucket+"/"+values["ArchivePrefix"],
			"arn:"+values["AWS::Partition"]+":s3:::"+bucket
	}
	w.folder = w.bucket + "/" + values["ArchivePrefix"]
	return w
}

func (w wantedStack) arn(service, resource string) string {
	return fmt.Sprintf("arn:%s:%s:%s:123456789012:%s", w.values["AWS::Partition"], service, w.values["AWS::Region"],
		resource)
}

// functions are named as their logical ids start.
func (w wantedStack) functions() []string {
	return strings.Fields("Archiver Maintainer Catalog " + only(w.hasWorkers(), "Worker ") +
		only(w.hasReader(), "Reader"))
}

// roles are those that a function or the state machine runs as.
func (w wantedStack) roles() []string {
	roles := strings.Fields(only(w.hasWorkers(), "JobStateMachineRole"))
	for _, function := range w.functions() {
		roles = append(roles, function+"Role")
	}
	return roles
}

func (w wantedStack) hasWorkers() bool { return w.values["MaxWorkers"] != "0" }

func (w wantedStack) hasReader() bool { return w.values["Reader"] == "on" }

// only returns text if it applies, and else nothing.
func only(applies bool, text string) string {
	if applies {
		return text
	}
	return ""
}

// given returns a parameter's value as fmt prints a property that has it, or that is left out.
func (w wantedStack) given(parameter string) string { return cmp.Or(w.values[parameter], "<nil>") }

func (w wantedStack) isEssential() bool { return w.values["Monitoring"] == "essential" }

func (w wantedStack) hasIceberg() bool { return w.values["Iceberg"] == "on" }

// versionDays is how long the archive's bucket keeps a version, or 0 if the stack cannot know.
func (w wantedStack) versionDays() string {
	switch {
	case w.values["ExistingBucket"] != "":
		return "0"
	case w.values["UndoDays"] == "0":
		return "1" // The versions from before must still go.
	default:
		return cmp.Or(w.values["UndoDays"], "7")
	}
}

// icebergGrants holds the properties of each Lake Formation grant for the Iceberg table, or nil if it is left out.
func (w wantedStack) icebergGrants() map[string][]wantedProperty {
	governed := w.hasIceberg() && w.values["LakeFormation"] != ""
	grants := map[string][]wantedProperty{}
	add := func(applies bool, function, kind, resource, value, permissions string) {
		id := function + "Iceberg" + kind + "Grant"
		grants[id] = nil
		if governed && applies {
			grants[id] = []wantedProperty{
				{id, "Principal.DataLakePrincipalIdentifier", function + "Role.Arn"},
				{id, "Resource." + resource, value},
				{id, "Permissions", "[" + permissions + "]"},
			}
		}
	}
	add(true, "Catalog", "", "Table.DatabaseName", w.database, "DESCRIBE DROP")
	for function, exists := range map[string]bool{"Maintainer": true, "Worker": w.hasWorkers()} {
		add(exists, function, "", "Table.DatabaseName", w.database, "ALTER DESCRIBE DROP")
		add(exists, function, "Database", "Database.Name", w.database, "CREATE_TABLE DESCRIBE")
		add(exists && w.values["LakeFormation"] == "registered", function, "Location", "DataLocation.ResourceArn",
			w.folder+"iceberg", "DATA_LOCATION_ACCESS")
	}
	return grants
}

// grants is all that each role and policy may allow.
func (w wantedStack) grants() map[string][]string {
	const writeLogs = "logs:CreateLogStream logs:PutLogEvents"
	var (
		data          = w.folder + format.DataPrefix + "*"
		quarantine    = w.folder + format.QuarantinePrefix + "*"
		upkeepers     = "MaintainerRole OperatorPolicy"
		streamReaders = upkeepers + " ArchiverRole"
		bucketKey     = w.values["KmsKeyArn"]
		viaS3         = "kms:ViaService StringEquals s3." + w.values["AWS::Region"] + ".amazonaws.com"
		rawTable      = strings.Join([]string{
			w.arn("glue", "catalog"),
			w.arn("glue", "database/"+w.database),
			w.arn("glue", "table/"+w.database+"/"+w.view+"_raw"),
		}, " ")
		dayTables  = rawTable + " " + w.arn("glue", "table/"+w.database+"/"+w.view+"_outlying")
		glueTables = dayTables + " " + w.arn("glue", "table/"+w.database+"/"+w.view)
		everyStack = "arn:" + w.values["AWS::Partition"] + ":cloudformation:*:123456789012:stack/*"
	)
	var (
		worker       = only(w.hasWorkers(), "WorkerRole")
		machine      = only(w.hasWorkers(), "JobStateMachineRole")
		stateMachine = only(w.hasWorkers(), "JobStateMachine")
		jobs         = only(w.hasWorkers(), w.arn("states", "execution:JobStateMachine.Name:*"))
		units        = only(w.hasWorkers(), w.arn("states", "execution:JobStateMachine.Name/*"))
	)
	var (
		publishers      = upkeepers + " " + worker
		icebergTable    = w.arn("glue", "table/"+w.database+"/"+w.view+"_iceberg")
		icebergMetadata = w.folder + format.IcebergPrefix + "metadata/*"
	)
	var (
		reader      = only(w.hasReader(), "ReaderRole")
		tableReader = only(w.values["ReaderTable"] == "on", reader)
	)
	kinesis := w.values["KinesisStreamArn"]
	tableStream := only(kinesis == "", w.stream)
	tableStreams := only(kinesis == "", w.tableARN+"/stream/*")
	if named := w.values["StreamArn"]; named != "" {
		table, _, _ := strings.Cut(named, "/stream/")
		tableStreams = table + "/stream/*"
	}
	grants := map[string][]string{}
	if owner := w.values["ExistingBucketAccount"]; owner != "" {
		for _, role := range w.roles() {
			grants[role] = []string{"BucketOwnerPolicy"}
		}
		unlessOwner := " if s3:ResourceAccount StringNotEquals " + owner
		grants["BucketOwnerPolicy"] = []string{
			"Deny/s3:* " + w.bucket + unlessOwner, "Deny/s3:* " + w.bucket + "/*" + unlessOwner,
		}
	}
	// A row with no resource, such as a key that was not given, grants nothing.
	for _, row := range []struct{ holders, actions, resources, condition string }{
		{"ArchiverRole", "dynamodb:DescribeStream dynamodb:GetRecords dynamodb:GetShardIterator", tableStream, ""},
		{"ArchiverRole", "dynamodb:ListStreams", only(kinesis == "", "*"), ""},
		{"ArchiverRole", "kinesis:ListStreams", only(kinesis != "", "*"), ""},
		{"ArchiverRole", "kinesis:DescribeStream kinesis:ListShards", kinesis, ""},
		{streamReaders, "kinesis:DescribeStreamSummary kinesis:GetRecords kinesis:GetShardIterator", kinesis, ""},
		{streamReaders, "kms:Decrypt", w.values["KinesisKmsKeyArn"], ""},
		{"MaintainerRole", "dynamodb:DescribeKinesisStreamingDestination", only(kinesis != "", w.tableARN), ""},
		{"OperatorPolicy", "dynamodb:DescribeKinesisStreamingDestination", w.tableARN, ""},
		{publishers + " CatalogRole QueryPolicy", "kms:Decrypt kms:Encrypt kms:GenerateDataKey",
			w.values["CatalogKmsKeyArn"], ""},
		{"ArchiverRole", "s3:PutObject", data + " " + quarantine, ""},
		{"ArchiverRole", "s3:PutObject s3:ListBucket", "FailureBucket.Arn FailureBucket.Arn/*",
			"s3:ResourceAccount StringEquals 123456789012"},
		{"ArchiverRole", writeLogs, "ArchiverLogGroup.Arn", ""},
		{"ArchiverRole", "kms:Decrypt kms:GenerateDataKey", bucketKey, viaS3},
		{"ArchiverRole", "kms:Decrypt", w.values["TableKmsKeyArn"],
			"kms:ViaService StringLike dynamodb.*.amazonaws.com"},

		{upkeepers, "s3:ListBucket", w.bucket + " FailureBucket.Arn", ""},
		{upkeepers, "s3:GetObject s3:PutObject s3:DeleteObject", data + " " + quarantine + " " + w.folder +
			"state/* FailureBucket.Arn/*", ""},
		{upkeepers, "s3:GetObject s3:PutObject", w.folder + format.ManifestKey, ""},
		{upkeepers, "s3:GetObject", w.folder + format.ErasurePrefix + "*", ""},
		{upkeepers + " " + worker, "s3:GetObject", w.folder + format.HoldPrefix + "*", ""},
		{"OperatorPolicy", "s3:PutObject s3:GetObjectVersion", w.folder + format.HoldPrefix + "*", ""},
		{"ReleasePolicy", "s3:PutObject", w.folder + format.ReleasePrefix + "*", ""},
		{upkeepers, "s3:GetObject s3:PutObject", w.folder + format.TombstonePrefix + "*", ""},
		{upkeepers, "s3:GetObject s3:PutObject", w.folder + format.LedgerPrefix + "*", ""},
		{"MaintainerRole", "cloudformation:DescribeStacks", w.values["AWS::StackId"], ""},
		{upkeepers, "cloudwatch:GetMetricData", "*", ""},
		{publishers, "s3:ListBucketVersions", w.bucket, "s3:prefix StringLike " + w.values["ArchivePrefix"] + "*"},
		{publishers, "s3:GetObject s3:PutObject s3:DeleteObject s3:GetObjectVersion s3:DeleteObjectVersion",
			w.folder + store.KeptPrefix + "*", ""},
		{"OperatorPolicy", "s3:GetObjectVersion",
			fmt.Sprintf("%[1]sarchive.json %[1]sledger/* %[1]serasures/* %[1]stombstones/*", w.folder), ""},
		{"OperatorPolicy", "s3:GetObjectVersion s3:DeleteObjectVersion", w.folder + "state/*", ""},
		{"MaintainerRole " + worker, "s3:DeleteObjectVersion", w.folder + "state/keys/*", ""},
		{upkeepers, "s3:ListBucketVersions", "FailureBucket.Arn", ""},
		{upkeepers, "s3:GetObjectVersion s3:DeleteObjectVersion", data + " " + quarantine + " FailureBucket.Arn/*", ""},
		{upkeepers, "dynamodb:GetShardIterator dynamodb:GetRecords", tableStreams, ""},
		{upkeepers, "dynamodb:DescribeTable", w.tableARN, ""},
		{upkeepers, "glue:GetTable glue:UpdateTable", dayTables, ""},
		{upkeepers, "kms:Decrypt kms:GenerateDataKey", bucketKey, viaS3},
		{upkeepers, "kms:Decrypt", w.values["TableKmsKeyArn"], "kms:ViaService StringLike dynamodb.*.amazonaws.com"},
		{"MaintainerRole", writeLogs, "MaintainerLogGroup.Arn", ""},
		{"WatchPolicy", "lambda:GetEventSourceMapping",
			only(w.isEssential(), w.arn("lambda", "event-source-mapping:ArchiverMapping")), ""},
		{"WatchPolicy", "cloudwatch:GetMetricStatistics", only(w.isEssential(), "*"), ""},
		{"WatchPolicy", "logs:FilterLogEvents", only(w.isEssential(), "ArchiverLogGroup.Arn"), ""},

		{"OperatorPolicy", "s3:PutObject", w.folder + format.ErasurePrefix + "*", ""},
		{"OperatorPolicy", "dynamodb:Scan dynamodb:PutItem dynamodb:UpdateItem", w.tableARN, ""},
		{"OperatorPolicy " + tableReader, "dynamodb:GetItem dynamodb:BatchGetItem dynamodb:Query", w.tableARN, ""},
		{"OperatorPolicy", "lambda:GetEventSourceMapping", w.arn("lambda", "event-source-mapping:ArchiverMapping"), ""},
		{"OperatorPolicy", "lambda:ListEventSourceMappings cloudwatch:GetMetricStatistics", "*", ""},
		{"OperatorPolicy", "dynamodb:ListTables dynamodb:DescribeTimeToLive cloudwatch:DescribeAlarms", "*", ""},
		{"OperatorPolicy", "cloudformation:ListStacks cloudformation:DescribeStacks", "*", ""},
		{"OperatorPolicy", "cloudformation:ListStackResources", w.values["AWS::StackId"], ""},
		{"OperatorPolicy", "sns:GetTopicAttributes", "*", ""},
		{"OperatorPolicy", "kms:DescribeKey", only(w.values["TableKmsKeyArn"] == "", "*"),
			"kms:ResourceAliases ForAnyValue:StringEquals alias/aws/dynamodb"},
		{"OperatorPolicy", "kms:DescribeKey", w.values["TableKmsKeyArn"], ""},

		{upkeepers, "states:StartExecution states:ListExecutions", stateMachine, ""},
		{upkeepers, "states:DescribeExecution", jobs, ""},
		{"OperatorPolicy", "states:StopExecution", jobs, ""},
		{"JobUnitsPolicy", "states:StartExecution", stateMachine, ""},
		{"JobUnitsPolicy", "states:DescribeExecution states:StopExecution", jobs + " " + units, ""},
		{machine, "lambda:InvokeFunction", "WorkerFunction.Arn", ""},
		{machine, "s3:GetObject", w.folder + "state/jobs/*", ""},
		{machine, "kms:Decrypt", bucketKey, viaS3},

		// Whatever the parameter says, since turning it off must remove the table.
		{publishers, "s3:GetObject s3:PutObject s3:DeleteObject",
			w.folder + format.IcebergPrefix + "current.json " + icebergMetadata, ""},
		{publishers, "glue:GetTable glue:CreateTable glue:UpdateTable glue:DeleteTable",
			w.arn("glue", "catalog") + " " + w.arn("glue", "database/"+w.database) + " " + icebergTable, ""},
		{worker, "glue:GetTable", rawTable, ""},

		{worker, "s3:ListBucket", w.bucket, ""},
		{worker, "s3:GetObject s3:PutObject s3:DeleteObject", data + " " + w.folder + "state/*", ""},
		{worker, "s3:GetObject s3:PutObject",
			fmt.Sprintf("%[1]sarchive.json %[1]sledger/* %[1]stombstones/*", w.folder), ""},
		{worker, "s3:GetObject", quarantine + " " + w.folder + format.ErasurePrefix + "*", ""},
		{worker, "s3:GetObjectVersion s3:DeleteObjectVersion", data, ""},
		{worker, "s3:GetObjectVersion", quarantine, ""},
		{worker, writeLogs, "WorkerLogGroup.Arn", ""},
		{worker, "kms:Decrypt kms:GenerateDataKey", bucketKey, viaS3},

		{reader, "s3:ListBucket", w.bucket, ""},
		{reader, "s3:GetObject", data + " " + quarantine + fmt.Sprintf(
			" %[1]sarchive.json %[1]sledger/* %[1]sstate/* %[1]serasures/* %[1]stombstones/* %[1]sholds/*",
			w.folder), ""},
		{reader, writeLogs, "ReaderLogGroup.Arn", ""},
		{reader, "kms:Decrypt", bucketKey, viaS3},
		{tableReader, "dynamodb:DescribeTable", w.tableARN, ""},
		{tableReader, "kms:Decrypt", w.values["TableKmsKeyArn"], "kms:ViaService StringLike dynamodb.*.amazonaws.com"},
		{only(w.hasReader(), "ReaderPolicy"), "lambda:InvokeFunction", "ReaderFunction.Arn", ""},

		{"CatalogRole", "glue:GetTable glue:DeleteTable", icebergTable, ""},
		{"CatalogRole", "s3:GetObjectVersion", only(w.values["ExistingBucket"] == "", w.folder+format.ManifestKey), ""},
		{"CatalogRole", "s3:GetObject s3:PutObject",
			w.folder + format.ManifestKey + " " + w.folder + format.LedgerRootKey, ""},
		{"CatalogRole", "cloudformation:DescribeStacks", everyStack, ""},
		{"CatalogRole", "s3:GetObject", data, ""},
		{"CatalogRole", "dynamodb:DescribeTable dynamodb:DescribeTimeToLive", w.tableARN, ""},
		{"CatalogRole", "s3:DeleteObjectVersion", only(w.values["ExistingBucket"] == "",
			fmt.Sprintf("%[1]sarchive.json %[1]sledger/root.json %[1]sstate/* %[1]siceberg/current.json %[2]s",
				w.folder, icebergMetadata)), ""},
		{"CatalogRole", "s3:ListBucket s3:ListBucketVersions", w.bucket, ""},
		{"CatalogRole", "glue:GetTable glue:CreateTable glue:UpdateTable glue:DeleteTable", glueTables, ""},
		{"CatalogRole", writeLogs, "CatalogLogGroup.Arn", ""},
		{"CatalogRole", "kms:Decrypt kms:GenerateDataKey", bucketKey, viaS3},

		{"QueryPolicy", `athena:GetWorkGroup athena:StartQueryExecution athena:StopQueryExecution
			athena:ListQueryExecutions athena:GetQueryResults
			athena:GetQueryExecution athena:BatchGetQueryExecution athena:GetQueryRuntimeStatistics
			athena:GetQueryResultsStream athena:ListNamedQueries athena:GetNamedQuery athena:BatchGetNamedQuery`,
			w.arn("athena", "workgroup/"+w.workGroup), ""},
		{"QueryPolicy", "athena:ListWorkGroups athena:ListDataCatalogs", "*", ""},
		{"QueryPolicy", "athena:GetDataCatalog athena:ListDatabases athena:ListTableMetadata athena:GetTableMetadata",
			w.arn("athena", "datacatalog/AwsDataCatalog"), ""},
		{"QueryPolicy", "glue:GetDatabase glue:GetDatabases glue:GetTable glue:GetTables glue:GetPartitions",
			glueTables + " " + only(w.hasIceberg(), icebergTable), ""},
		{"QueryPolicy", "s3:GetObject", data + " " + only(w.hasIceberg(), icebergMetadata), ""},
		{"QueryPolicy", "s3:ListBucket", w.bucket, "s3:prefix StringLike " + w.values["ArchivePrefix"] +
			format.DataPrefix + "*"},
		{"QueryPolicy", "s3:GetBucketLocation", w.bucket, ""},
		{"QueryPolicy", "kms:Decrypt", bucketKey, viaS3},
	} {
		for action := range strings.FieldsSeq(row.actions) {
			for resource := range strings.FieldsSeq(row.resources) {
				for holder := range strings.FieldsSeq(row.holders) {
					grants[holder] = append(grants[holder],
						strings.TrimSuffix(action+" "+resource+" if "+row.condition, " if "))
				}
			}
		}
	}
	return grants
}

type wantedProperty struct{ id, path, value string }

// properties are those that the code, or a promise of the manual, relies on. Values are as fmt prints them.
func (w wantedStack) properties() []wantedProperty {
	encryption := "[map[ServerSideEncryptionByDefault:map[SSEAlgorithm:AES256]]]"
	if key := w.values["KmsKeyArn"]; key != "" {
		encryption = "[map[BucketKeyEnabled:true ServerSideEncryptionByDefault:map[KMSMasterKeyID:" + key +
			" SSEAlgorithm:aws:kms]]]"
	}
	// The rules are spelled out in full: one that expired objects, or froze them, would lose rows.
	cleanUp := func(days string) string {
		return "map[AbortIncompleteMultipartUpload:map[DaysAfterInitiation:1] ExpiredObjectDeleteMarker:true " +
			"Id:CleanUp " +
			"NoncurrentVersionExpiration:map[NoncurrentDays:" + days + "] Status:Enabled]"
	}
	const tiering = "map[Id:TierSettledFiles ObjectSizeGreaterThan:4000000 Prefix:" + format.DataPrefix +
		" Status:Enabled " +
		"Transitions:[map[StorageClass:INTELLIGENT_TIERING TransitionInDays:3]]]"
	const icebergVersions = "map[Id:ExpireIcebergVersions NoncurrentVersionExpiration:map[NoncurrentDays:1] " +
		"Prefix:" + format.IcebergPrefix + " Status:Enabled]"
	retention := cmp.Or(w.values["RetentionDays"], "0")
	ifEssential := func(value string) string { return cmp.Or(only(w.isEssential(), value), "<nil>") }
	rows := []wantedProperty{
		{"ArchiverMapping", "EventSourceArn", w.stream},
		{"ArchiverMapping", "MaximumBatchingWindowInSeconds", cmp.Or(w.values["BatchSeconds"], "300")},
		{"ArchiverMapping", "DestinationConfig.OnFailure.Destination", "FailureBucket.Arn"},
		{"ArchiverFunction", "Role", "ArchiverRole.Arn"},
		{"ArchiverFunction", "LoggingConfig.LogGroup", "ArchiverLogGroup"},
		{"ArchiverFunction", "Environment.Variables.ARCHIVE_URL", w.archiveURL},
		{"ArchiverFunction", "Environment.Variables.STACK_NAME", "My-Stack"},
		{"ArchiverMapping", "MetricsConfig.Metrics", "[" + only(!w.isEssential(), "EventCount") + "]"},
		{"ArchiverFunction", "Environment.Variables.SOURCE_TABLE", w.given("SourceTable")},
		{"ArchiverFunction", "Environment.Variables.MONITORING", w.given("Monitoring")},
		{"Catalog", "SharedDatabase", cmp.Or(only(w.values["ExistingDatabase"] != "", "true"), "<nil>")},
		{"Catalog", "TablePrefix", w.given("TablePrefix")},
		{"Catalog", "Iceberg", w.given("Iceberg")},
		{"Catalog", "BucketKey", w.given("KmsKeyArn")},
		{"Catalog", "BucketAccount", w.given("ExistingBucketAccount")},
		{"ItemHistoryQuery", "Database", w.database},
		{"ItemHistoryQuery", "WorkGroup", w.workGroup},
		{"MaintainerFunction", "Role", "MaintainerRole.Arn"},
		{"MaintainerFunction", "LoggingConfig.LogGroup", "MaintainerLogGroup"},
		{"MaintainerFunction", "Timeout", "900"},
		{"MaintainerFunction", "MemorySize", "1024"},
		{"MaintainerFunction", "EphemeralStorage.Size", "2048"},
		{"MaintainerFunction", "Environment.Variables", fmt.Sprint(map[string]string{
			"MONITORING":                    w.given("Monitoring"),
			"MAPPING_ID":                    ifEssential("ArchiverMapping"),
			"ARCHIVER_FUNCTION":             ifEssential("ArchiverFunction"),
			"CATALOG_FUNCTION":              ifEssential("CatalogFunction"),
			"ARCHIVER_LOG_GROUP":            ifEssential("ArchiverLogGroup"),
			"ARCHIVE_URL":                   w.archiveURL,
			"FAILURE_URL":                   "s3://FailureBucket",
			"STACK_NAME":                    "My-Stack",
			"TABLE_NAME":                    w.table,
			"STATE_MACHINE_ARN":             cmp.Or(only(w.hasWorkers(), "JobStateMachine"), "<nil>"),
			"STREAM_ARN":                    w.stream,
			"UNDO_DAYS":                     w.versionDays(),
			"RETENTION_RULES":               w.given("RetentionRules"),
			settings.RetentionDays.Variable: retention,
		})},
		{"MaintainerFunctionHourly", "ScheduleExpression", "rate(1 hour)"},
		{"MaintainerFunctionEventInvokeConfig", "MaximumRetryAttempts", "0"},
		{"CatalogFunction", "Role", "CatalogRole.Arn"},
		{"CatalogFunction", "LoggingConfig.LogGroup", "CatalogLogGroup"},
		{"CatalogFunction", "Timeout", "240"},
		{"Catalog", "ServiceToken", "CatalogFunction.Arn"},
		{"Catalog", "ServiceTimeout", "300"},
		{"Catalog", "ArchiveUrl", w.archiveURL},
		{"Catalog", "OwnBucket", fmt.Sprint(w.values["ExistingBucket"] == "")},
		{"Catalog", "Database", w.database},
		{"Catalog", "TableName", w.table},
		{"Catalog", "StreamArn", w.stream},
		{"Catalog", settings.RetentionDays.Parameter, retention},
		{"Catalog", "RetentionRules", w.given("RetentionRules")},
		{"FailureBucket", "LifecycleConfiguration.Rules", "[" + cleanUp("7") + "]"},
		{"FailureBucket", "BucketEncryption.ServerSideEncryptionConfiguration", encryption},
	}
	for _, grant := range w.icebergGrants() {
		rows = append(rows, grant...)
	}
	for _, role := range w.roles() {
		rows = append(rows, wantedProperty{role, "PermissionsBoundary", w.given("PermissionsBoundaryArn")})
	}
	for _, function := range w.functions() {
		rows = append(rows,
			wantedProperty{function + "Function", "ReservedConcurrentExecutions", "<nil>"},
			wantedProperty{function + "LogGroup", "RetentionInDays", cmp.Or(w.values["LogRetentionDays"], "30")})
	}
	if w.hasWorkers() {
		rows = append(rows, []wantedProperty{
			{"WorkerFunction", "Role", "WorkerRole.Arn"},
			{"WorkerFunction", "LoggingConfig.LogGroup", "WorkerLogGroup"},
			{"WorkerFunction", "Timeout", "900"},
			{"WorkerFunction", "MemorySize", "1024"},
			{"WorkerFunction", "EphemeralStorage.Size", "2048"},
			{"WorkerFunction", "Environment.Variables", "map[ARCHIVE_URL:" + w.archiveURL + "]"},
			{"JobStateMachine", "StateMachineType", "STANDARD"},
			{"JobStateMachine", "RoleArn", "JobStateMachineRole.Arn"},
			{"JobStateMachine", "LoggingConfiguration", "<nil>"},
			{"JobUnitsPolicy", "Roles", "[JobStateMachineRole]"},
		}...)
	}
	if w.hasReader() {
		rows = append(rows, []wantedProperty{
			{"ReaderFunction", "Role", "ReaderRole.Arn"},
			{"ReaderFunction", "LoggingConfig.LogGroup", "ReaderLogGroup"},
			{"ReaderFunction", "MemorySize", "1024"},
			{"ReaderFunction", "Environment.Variables", fmt.Sprint(map[string]string{
				"ARCHIVE_URL":         w.archiveURL,
				"LIVE_TABLE":          only(w.values["ReaderTable"] == "on", w.tableARN),
				"PARTIAL":             cmp.Or(w.values["ReaderPartial"], "off"),
				"KEYS_ARE_NOT_REUSED": cmp.Or(w.values["ReaderKeysAreNotReused"], "off"),
				"LOCAL_ARCHIVE_URL":   "",
			})},
		}...)
	}
	if w.isEssential() {
		rows = append(rows, wantedProperty{"WatchPolicy", "Roles", "[MaintainerRole]"})
	}
	if w.values["ExistingWorkGroup"] == "" {
		rows = append(rows, []wantedProperty{
			{"WorkGroup", "RecursiveDeleteOption", "true"},
			{"WorkGroup", "WorkGroupConfiguration.EnforceWorkGroupConfiguration", "true"},
			{"WorkGroup", "WorkGroupConfiguration.ManagedQueryResultsConfiguration.Enabled", "true"},
		}...)
	}
	if w.values["LakeFormation"] != "" {
		rows = append(rows, []wantedProperty{
			{"Catalog", "DatabaseGrant", "CatalogDatabaseGrant"},
			{"CatalogDatabaseGrant", "Principal.DataLakePrincipalIdentifier", "CatalogRole.Arn"},
			{"CatalogDatabaseGrant", "Resource.Database.Name", w.database},
			{"CatalogDatabaseGrant", "Permissions", "[CREATE_TABLE DESCRIBE]"},
			{"MaintainerTableGrant", "Principal.DataLakePrincipalIdentifier", "MaintainerRole.Arn"},
			{"MaintainerTableGrant", "Resource.Table.Name", w.view + "_raw"},
			{"MaintainerTableGrant", "Permissions", "[ALTER DESCRIBE]"},
			{"MaintainerOutlyingGrant", "Principal.DataLakePrincipalIdentifier", "MaintainerRole.Arn"},
			{"MaintainerOutlyingGrant", "Resource.Table.Name", w.view + "_outlying"},
			{"MaintainerOutlyingGrant", "Permissions", "[ALTER DESCRIBE]"},
		}...)
	}
	if w.values["LakeFormation"] == "registered" {
		rows = append(rows,
			wantedProperty{"Catalog", "LocationGrant", "CatalogLocationGrant"},
			wantedProperty{"CatalogLocationGrant", "Resource.DataLocation.ResourceArn", w.folder + "data"},
			wantedProperty{"MaintainerLocationGrant", "Principal.DataLakePrincipalIdentifier", "MaintainerRole.Arn"},
			wantedProperty{"MaintainerLocationGrant", "Resource.DataLocation.ResourceArn", w.folder + "data"},
			wantedProperty{"MaintainerLocationGrant", "Permissions", "[DATA_LOCATION_ACCESS]"})
	}
	if w.values["ExistingBucket"] == "" {
		versioning := "Enabled"
		if w.values["UndoDays"] == "0" {
			versioning = "Suspended"
		}
		rows = append(
			rows,
			wantedProperty{"ArchiveBucket", "VersioningConfiguration.Status", versioning},
			wantedProperty{"ArchiveBucket", "BucketEncryption.ServerSideEncryptionConfiguration", encryption},
			wantedProperty{
				"ArchiveBucket",
				"LifecycleConfiguration.Rules",
				"[" + tiering + " " + icebergVersions + " " + cleanUp(w.versionDays()) + "]",
			},
		)
	}
	if w.table == "SessionsTable" {
		rows = append(
			rows,
			wantedProperty{
				"SessionsTable",
				"SSESpecification.KMSMasterKeyId",
				cmp.Or(w.values["TableKmsKeyArn"], "<nil>"),
			},
			wantedProperty{"SessionsTable", "TimeToLiveSpecification.AttributeName", w.setting(settings.TTLAttribute)},
		)
	}
	for _, field := range settings.Fields {
		if _, read := archiverDefaults[field.Variable]; read {
			rows = append(rows,
				wantedProperty{"ArchiverFunction", "Environment.Variables." + field.Variable, w.setting(field)},
				wantedProperty{"Catalog", field.Parameter, w.setting(field)})
		}
	}
	return rows
}

func (w wantedStack) setting(field *settings.Field) string {
	return cmp.Or(w.values[field.Parameter], archiverDefaults[field.Variable])
}

func (w wantedStack) outputs() map[string]string {
	return map[string]string{
		"ArchiveUrl":           w.archiveURL,
		"FailureUrl":           "s3://FailureBucket",
		"TableName":            w.table,
		"StreamArn":            w.stream,
		"MappingId":            "ArchiverMapping",
		"ArchiverFunctionName": "ArchiverFunction",
		"DashboardName":        only(!w.isEssential(), "Dashboard"),
		"StateMachineArn":      only(w.hasWorkers(), "JobStateMachine"),
		"View":                 w.view,
		"Database":             w.database,
		"WorkGroup":            w.workGroup,
		"QueryPolicyArn":       "QueryPolicy",
		"OperatorPolicyArn":    "OperatorPolicy",
		"ReleasePolicyArn":     "ReleasePolicy",
		"ReaderFunctionName":   only(w.hasReader(), "ReaderFunction"),
		"ReaderPolicyArn":      only(w.hasReader(), "ReaderPolicy"),
		"FirstQuery": "SELECT deleted_at, pk, sk, item FROM " + w.database + "." + w.view + " " +
			"WHERE dt >= CAST(current_date - INTERVAL '7' DAY AS varchar) ORDER BY deleted_at DESC LIMIT 10",
	}
}

// topics are those that every alarm notifies.
func (w wantedStack) topics() (topics []string) {
	if w.values["AlarmEmail"] != "" {
		topics = append(topics, "AlarmEmailTopic")
	}
	if topic := w.values["AlarmTopicArn"]; topic != "" {
		topics = append(topics, topic)
	}
	return topics
}
