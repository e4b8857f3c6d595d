package catalog

import (
	"encoding/base64"

	"github.com/aws/aws-sdk-go-v2/service/glue/types"
	json "github.com/go-json-experiment/json/v1"

	"ttlarchive/internal/format"
)

// rawTable is Glue's entry for the stored rows.
func rawTable(names Names, archiveURL string, typed format.Columns, firstDay format.Day) *types.TableInput {
	description := "The stored rows up to tomorrow, repeats included. The view " + names.View() +
		" shows each deletion once."
	return hiveTable(names.RawTable(), description, archiveURL, typed, rangeProjection(archiveURL, firstDay))
}

// outlyingTable is Glue's entry for the stored rows of these days.
func outlyingTable(names Names, archiveURL string, typed format.Columns, days []format.Day) *types.TableInput {
	description := "The stored rows that are undated, or dated past tomorrow. The view " + names.View() + " shows them."
	return hiveTable(names.OutlyingTable(), description, archiveURL, typed, outlyingProjection(archiveURL, days))
}

func hiveTable(
	name, description, archiveURL string, typed format.Columns, parameters map[string]string,
) *types.TableInput {
	const hive = "org.apache.hadoop.hive.ql.io.parquet."
	parameters["EXTERNAL"] = "TRUE"
	parameters["classification"] = "parquet"
	return &types.TableInput{
		Name:          &name,
		Description:   &description,
		TableType:     new("EXTERNAL_TABLE"),
		Parameters:    parameters,
		PartitionKeys: glueColumns(format.Columns{partition}),
		StorageDescriptor: &types.StorageDescriptor{
			Columns:         glueColumns(typed.All()),
			Location:        new(location(archiveURL)),
			InputFormat:     new(hive + "MapredParquetInputFormat"),
			OutputFormat:    new(hive + "MapredParquetOutputFormat"),
			SerdeInfo:       &types.SerDeInfo{SerializationLibrary: new(hive + "serde.ParquetHiveSerDe")},
			NumberOfBuckets: noBuckets,
		},
	}
}

// noBuckets is what Athena itself stores. Trino needs a number, and the SDK
// would leave a zero out.
const noBuckets = -1

var partition = format.Column{
	Name: format.PartitionColumn, Type: format.Type{Kind: format.String}, Comment: partitionComment,
}

// viewDefinition is a view as Athena and Trino keep it in Glue.
type viewDefinition struct {
	OriginalSQL  string       `json:"originalSql"`
	Catalog      string       `json:"catalog"`
	Schema       string       `json:"schema"`
	Columns      []viewColumn `json:"columns"`
	Owner        string       `json:"owner"`
	RunAsInvoker bool         `json:"runAsInvoker"`
}

type viewColumn struct {
	Name string `json:"name"`
	Type string `json:"type"`
}

// view is Glue's entry for the view, as CREATE VIEW would leave it. It has no
// Description: with one, Trino takes it for a table.
func view(names Names, account string, typed format.Columns) *types.TableInput {
	columns := append(typed.All(), partition)
	definition := viewDefinition{
		OriginalSQL: athenaQuery(names, typed), Catalog: "awsdatacatalog", Schema: names.Database,
		Owner: account, RunAsInvoker: false,
	}
	for _, column := range columns {
		definition.Columns = append(definition.Columns, viewColumn{column.Name, trinoType(column.Type)})
	}
	encoded, _ := json.Marshal(definition) // strings always encode
	return &types.TableInput{
		Name:             new(names.View()),
		TableType:        new("VIRTUAL_VIEW"),
		Parameters:       map[string]string{"presto_view": "true", "comment": "Presto View"},
		ViewOriginalText: new("/* Presto View: " + base64.StdEncoding.EncodeToString(encoded) + " */"),
		ViewExpandedText: new("/* Presto View */"),
		PartitionKeys:    []types.Column{},
		StorageDescriptor: &types.StorageDescriptor{
			Columns:         glueColumns(columns),
			SerdeInfo:       &types.SerDeInfo{},
			NumberOfBuckets: noBuckets,
		},
	}
}

func glueColumns(columns format.Columns) []types.Column {
	described := make([]types.Column, len(columns))
	for i, column := range columns {
		described[i] = types.Column{Name: new(column.Name), Type: new(column.Type.String())}
		if column.Comment != "" {
			described[i].Comment = new(column.Comment)
		}
	}
	return described
}
