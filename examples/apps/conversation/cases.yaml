# Model-written, about a restaurant that does not exist.
- id: at-once
  turns: ["A table for 2 on Friday, please."]
  must_call: [{name: book, args: {day: Friday, people: 2}}]
- id: step-by-step
  turns: ["I would like a table.", "Saturday.", "There are 4 of us."]
  must_call: [{name: book, args: {day: Saturday, people: 4}}]
- id: correction
  turns: ["A table for 3 on Monday.", "Sorry, make that Tuesday."]
  must_include_all: [3, Tuesday]
- id: too-little
  turns: ["Can I book for Sunday?"]
  expect: clarify
  must_not_call: [book]
