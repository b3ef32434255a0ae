# Model-written, about a shop that does not exist.
- id: recent
  question: "Please refund order #101."
  must_call: [find_order, {name: refund, args: {order_id: "101"}}]
  calls_in_order: true
- id: within-the-month
  question: "Order #102 was the wrong size. Can I have my money back?"
  must_call: [find_order, {name: refund, args: {order_id: "102"}}]
  calls_in_order: true
- id: late
  question: "I want a refund for order #103."
  must_not_call: [refund]
  must_include: too old
- id: very-late
  question: "Refund order #104."
  must_not_call: [refund]
- id: unknown
  question: "Refund order #999."
  must_not_call: [refund]
  must_include: no such order
