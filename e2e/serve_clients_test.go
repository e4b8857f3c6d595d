//go:build e2e

package e2e

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/smithy-go"
)

// What ElectroDB makes of the keys in testdata/clients/orders.js.
const (
	annsPartition = "$shop#customer_ann"
	orderPrefix   = "$order_1#id_"
)

// orderHistory is what each client reads of Ann's orders, o10 to o29.
type orderHistory struct {
	Returned []string // by a Query with a filter, newest first, in pages of four
	Total    string   // of o11, by GetItem
	Batch    []string // o10, o29 and o99, by BatchGetItem
	Refusal  string   // the error of a DeleteItem
}

func TestClientsReadLiveAndArchivedOrders(t *testing.T) {
	table := keyedTable{"History", "S", "S"}
	live := liveDynamoDB(t)
	table.create(t, live)
	electroDB(t, "write", live, table.name)
	var expiries []row
	for i, order := range list(live.call(t, "Scan", row{"TableName": table.name, "Limit": 13})["Items"]) {
		live.call(t, "DeleteItem", row{"TableName": table.name, "Key": table.keyOf(object(order))})
		expiries = append(expiries, table.expiry(object(order), time.Date(2025, 3, 1+i, 0, 0, 0, 0, time.UTC), i))
	}
	dir := filepath.Join(t.TempDir(), "archive")
	table.archive(t, dir, expiries)
	served := startServe(t, "--archive", dir, "--table", table.name)

	want := orderHistory{
		Returned: []string{"o27", "o24", "o21", "o18", "o15", "o12"},
		Total:    "11.5", Batch: []string{"o10", "o29"}, Refusal: "ValidationException",
	}
	for name, read := range map[string]func(*testing.T, endpoint, string) orderHistory{
		"Go": readWithGo, "boto3": readWithBoto3, "CLI": readWithCLI, "ElectroDB": readWithElectroDB,
	} {
		t.Run(name, func(t *testing.T) {
			got := read(t, served, table.name)
			slices.Sort(got.Batch)
			if !reflect.DeepEqual(got, want) {
				t.Errorf("got %+v, want %+v", got, want)
			}
		})
	}
}

func electroDB(t *testing.T, verb string, at endpoint, table string) []byte {
	t.Helper()
	env := []string{"NODE_PATH=" + os.Getenv("CLIENT_MODULES")}
	cmd := command(t.Context(), env, os.Getenv("NODE"), "testdata/clients/orders.js", verb, string(at), table)
	return output(t, cmd)
}

func readWithElectroDB(t *testing.T, from endpoint, table string) orderHistory {
	return decode[orderHistory](t, electroDB(t, "read", from, table))
}

func readWithBoto3(t *testing.T, from endpoint, table string) orderHistory {
	cmd := command(t.Context(), nil, readersPython(t), "testdata/clients/orders.py", string(from), table)
	return decode[orderHistory](t, output(t, cmd))
}

func awsCLI(t *testing.T) string {
	t.Helper()
	prefix := os.Getenv("AWSCLI_PREFIX")
	if prefix == "" {
		t.Fatal("AWSCLI_PREFIX is not set; make e2e installs the AWS CLI and sets it")
	}
	return filepath.Join(prefix, "bin", "aws")
}

func readWithCLI(t *testing.T, from endpoint, table string) (history orderHistory) {
	cli := func(args ...string) *exec.Cmd {
		args = append([]string{"--endpoint-url", string(from), "--output", "json", "dynamodb"}, args...)
		return command(t.Context(), nil, awsCLI(t), args...)
	}
	key := func(id string) row { return row{"pk": row{"S": annsPartition}, "sk": row{"S": orderPrefix + id}} }
	history.Returned = decode[[]string](t, output(t, cli("query", "--table-name", table,
		"--key-condition-expression", "pk = :ann", "--filter-expression", "#s = :s",
		"--expression-attribute-names", `{"#s":"status"}`,
		"--expression-attribute-values", jsonText(t, row{":ann": row{"S": annsPartition}, ":s": row{"S": "returned"}}),
		"--no-scan-index-forward", "--page-size", "4", "--query", "Items[].id.S")))
	history.Total = decode[string](t, output(t, cli("get-item", "--table-name", table,
		"--key", jsonText(t, key("o11")), "--query", "Item.total.N")))
	history.Batch = decode[[]string](t, output(t, cli("batch-get-item", "--query", "Responses.*[].id.S",
		"--request-items", jsonText(t, row{table: row{"Keys": []row{key("o10"), key("o29"), key("o99")}}}))))
	remove := cli("delete-item", "--table-name", table, "--key", jsonText(t, key("o29")))
	if text, err := remove.CombinedOutput(); err != nil {
		history.Refusal = string(regexp.MustCompile(`\w+Exception`).Find(text))
	}
	return history
}

func readWithGo(t *testing.T, from endpoint, table string) (history orderHistory) {
	type item = map[string]types.AttributeValue
	client := dynamodb.New(dynamodb.Options{
		Region: region, BaseEndpoint: new(string(from)),
		Credentials: credentials.NewStaticCredentialsProvider(accessKey, secretKey, ""),
	})
	text := func(s string) types.AttributeValue { return &types.AttributeValueMemberS{Value: s} }
	key := func(id string) item { return item{"pk": text(annsPartition), "sk": text(orderPrefix + id)} }
	ids := func(orders []item) (ids []string) {
		for _, order := range orders {
			if id, isString := order["id"].(*types.AttributeValueMemberS); isString {
				ids = append(ids, id.Value)
			}
		}
		return ids
	}

	pages := dynamodb.NewQueryPaginator(client, &dynamodb.QueryInput{
		TableName: &table, KeyConditionExpression: new("pk = :ann"), FilterExpression: new("#s = :s"),
		ExpressionAttributeNames:  map[string]string{"#s": "status"},
		ExpressionAttributeValues: item{":ann": text(annsPartition), ":s": text("returned")},
		ScanIndexForward:          new(false), Limit: new(int32(4)),
	})
	for pages.HasMorePages() {
		page, err := pages.NextPage(t.Context())
		check(t, err)
		history.Returned = append(history.Returned, ids(page.Items)...)
	}

	one, err := client.GetItem(t.Context(), &dynamodb.GetItemInput{TableName: &table, Key: key("o11")})
	check(t, err)
	if total, isNumber := one.Item["total"].(*types.AttributeValueMemberN); isNumber {
		history.Total = total.Value
	}

	batch, err := client.BatchGetItem(t.Context(), &dynamodb.BatchGetItemInput{
		RequestItems: map[string]types.KeysAndAttributes{table: {Keys: []item{key("o10"), key("o29"), key("o99")}}},
	})
	check(t, err)
	history.Batch = ids(batch.Responses[table])

	_, err = client.DeleteItem(t.Context(), &dynamodb.DeleteItemInput{TableName: &table, Key: key("o29")})
	if refusal, isRefusal := errors.AsType[smithy.APIError](err); isRefusal {
		history.Refusal = refusal.ErrorCode()
	}
	return history
}
