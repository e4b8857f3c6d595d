// Writes an order history with ElectroDB, or reads it: node orders.js write|read ENDPOINT TABLE
const { DynamoDBClient } = require("@aws-sdk/client-dynamodb");
const { Entity } = require("electrodb");

const [verb, endpoint, table] = process.argv.slice(2);

const Order = new Entity(
  {
    model: { service: "shop", entity: "order", version: "1" },
    attributes: {
      customer: { type: "string" },
      id: { type: "string" },
      total: { type: "number" },
      status: { type: "string" },
    },
    indexes: {
      history: { pk: { field: "pk", composite: ["customer"] }, sk: { field: "sk", composite: ["id"] } },
    },
  },
  { table, client: new DynamoDBClient({ endpoint }) },
);

async function write() {
  for (let i = 10; i < 30; i++) {
    await Order.put({ customer: "ann", id: `o${i}`, total: i + 0.5, status: i % 3 ? "sent" : "returned" }).go();
  }
}

async function read() {
  const returned = await Order.query
    .history({ customer: "ann" })
    .where(({ status }, { eq }) => eq(status, "returned"))
    .go({ order: "desc", pages: "all", params: { Limit: 4 } });
  const one = await Order.get({ customer: "ann", id: "o11" }).go({ attributes: ["total"] });
  const batch = await Order.get(["o10", "o29", "o99"].map((id) => ({ customer: "ann", id }))).go();
  const refusal = await Order.delete({ customer: "ann", id: "o29" })
    .go({ originalErr: true })
    .catch((error) => error.name);
  console.log(
    JSON.stringify({
      returned: returned.data.map((order) => order.id),
      total: String(one.data.total),
      batch: batch.data.map((order) => order.id),
      refusal,
    }),
  );
}

({ write, read })[verb]();
