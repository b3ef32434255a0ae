from kurabe import Environment


class Guess(Environment):
    instruction = "Find the secret number. The only action is guess[number]."
    example = "It is from 1 to 7.\nThought: I will try the middle.\nAction: guess[4]"
    steps = 4

    def reset(self):
        return "You may begin."

    def step(self, action):
        return ("Right.", True, 1.0) if action.input == "4" else ("No.", False, 0.0)
