package livetable_test

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"ttlarchive/internal/aws/livetable"
	"ttlarchive/internal/item"
)

func TestHoldsKnowsAKeyInAnySpelling(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a short one fails the check below
		if strings.HasSuffix(r.Header.Get("X-Amz-Target"), "DescribeTable") {
			fmt.Fprint(w, `{"Table":{
				"KeySchema":[{"AttributeName":"n","KeyType":"HASH"},{"AttributeName":"b","KeyType":"RANGE"}],
				"AttributeDefinitions":[{"AttributeName":"n","AttributeType":"N"},
					{"AttributeName":"b","AttributeType":"B"}]}}`)
			return
		}
		for _, want := range []string{`"ConsistentRead":true`, `"#sk":"b"`, `{"B":"QUJD"}`, `{"N":"1500"}`} {
			if !strings.Contains(string(body), want) {
				t.Errorf("the request lacks %s: %s", want, body)
			}
		}
		fmt.Fprint(w, `{"Responses":{"t":[{"n":{"N":"1.5E3"},"b":{"B":"QUJD"}}]}}`)
	}))
	defer server.Close()
	config := aws.Config{Region: "us-east-1", BaseEndpoint: &server.URL, Credentials: aws.AnonymousCredentials{}}
	table, _, err := livetable.Open(t.Context(), config, "t", 1)
	if err != nil {
		t.Fatal(err)
	}
	present := livetable.Key{PK: "1500", SK: "QUJD"}
	held, err := table.Holds(t.Context(), []livetable.Key{present, {PK: "1500", SK: "WFla"}})
	if err != nil || !maps.Equal(held, map[livetable.Key]item.Time{present: item.NoTime}) {
		t.Errorf("got %v, %v", held, err)
	}
}

func TestEmptyValuesSurviveTheSDK(t *testing.T) {
	for _, text := range []string{
		`{"a":{"B":""}}`, `{"a":{"BS":[""]}}`, `{"a":{"S":""}}`, `{"a":{"L":[]}}`, `{"a":{"M":{}}}`,
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, `{"Item":%s}`, text)
		}))
		defer server.Close()
		config := aws.Config{Region: "us-east-1", BaseEndpoint: &server.URL, Credentials: aws.AnonymousCredentials{}}
		input := &dynamodb.GetItemInput{TableName: new("t"), Key: livetable.Attributes{}}
		reply, err := dynamodb.NewFromConfig(config).GetItem(t.Context(), input)
		if err != nil {
			t.Fatal(err)
		}
		image, err := livetable.FromAttributes(reply.Item)
		if err != nil || string(image.AppendDynamoDB(nil)) != text {
			t.Errorf("%s came back as another item: %v", text, err)
		}
	}
}
