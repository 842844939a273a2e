// Orders of TecnoMarket, a fictional online shop. Fraud follows patterns that each take two or
// three columns to see, so a network finds them one after another and its curve keeps falling.

const ORDERS = 20_000;
const TYPICAL_PRICES = { phones: 520, laptops: 890, audio: 130, gaming: 310, accessories: 35 };
const PAYMENTS = ["card", "card", "card", "wallet", "wallet", "transfer", "gift card"];
const DELIVERIES = ["standard", "standard", "express", "locker"];

export function shopOrders() {
  const random = seededRandom(2026);
  const orders = Array.from({ length: ORDERS }, (_, index) => drawOrder(index, random));
  const lines = [Object.keys(orders[0]), ...orders.map(Object.values)];
  return new File([lines.join("\n")], "tecnomarket-orders.csv", { type: "text/csv" });
}

function drawOrder(index, random) {
  const pick = (choices) => choices[Math.floor(random() * choices.length)];
  const spread = (width) => Math.exp(width * (random() + random() + random() - 1.5) * 2);
  const category = pick(Object.keys(TYPICAL_PRICES));
  const order = {
    order_id: `TM-${100_001 + index}`,
    category,
    amount: (TYPICAL_PRICES[category] * spread(0.6)).toFixed(2),
    payment: pick(PAYMENTS),
    delivery: pick(DELIVERIES),
    hour: Math.floor(24 * random()),
    account_age_days: Math.floor(150 * spread(1.3)),
    failed_payments: Math.floor(4 * random() ** 4),
    km_from_billing: Math.floor(25 * spread(1.6)),
    checkout_seconds: Math.ceil(90 * spread(0.8)),
  };
  return { ...order, fraud: random() < fraudRisk(order) ? "yes" : "no" };
}

function fraudRisk(order) {
  const above = (value, limit) => 1 / (1 + (limit / value) ** 50);
  const below = (value, limit) => 1 - above(value, limit);
  const patterns = [
    below(order.account_age_days, 40) * above(order.amount / TYPICAL_PRICES[order.category], 1.3),
    (order.failed_payments > 2) * below(order.checkout_seconds, 70),
    (order.delivery === "locker") * above(order.km_from_billing, 150),
    (order.payment === "gift card") * (order.hour < 3),
  ];
  return 0.0005 + 0.999 * Math.max(...patterns);
}

/** Park and Miller's generator: everybody gets the same file. */
function seededRandom(state) {
  return () => (state = (state * 48_271) % 2_147_483_647) / 2_147_483_647;
}
