# Model-written, about a shop that does not exist.
- {id: standard, question: "How long is standard delivery?", expected: three, must_include: three}
- {id: express, question: "What does express cost?", expected: $9, must_include: $9}
- {id: return, question: "Can I return this?", expected: 30 days, must_include: 30 days}
- {id: refund, question: "When will my refund come?", expected: five, must_include: five}
- {id: warranty, question: "How long is the warranty?", expected: two years, must_include: two years}
- {id: gift, question: "Is there a time limit on a gift?", expected: never, must_include: never}
- {id: parking, question: "Is there parking?", expect: abstain}
