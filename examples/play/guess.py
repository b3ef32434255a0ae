"""A world of your own: guess the number."""

import kurabe


class Guess(kurabe.Environment):
    instruction = "Find the secret number. The only action is guess[number]."
    example = """
The number is from 1 to 7.
Thought: I will try the middle.
Action: guess[4]
Observation: Higher.
Thought: It is 5, 6 or 7.
Action: guess[6]
"""
    steps = 8

    def reset(self):
        self.guesses = 0
        return ""

    def step(self, action):
        guess, secret = int(action.input), int(self.case.expected)
        self.guesses += 1
        if guess == secret:
            return "Right.", True, 1.0 if self.guesses <= 5 else 0.5
        return "Higher." if guess < secret else "Lower.", False, 0.0
