//! Evaluates arithmetic by recursive descent.

use super::tokens::Token::{self, Command, Group, Letter, Sign};
use super::units::degree;
use crate::answer::budget::{Budget, STEP};
use crate::answer::math::{Function, Number, Scalar};

pub fn evaluate(tokens: &[Token], budget: &Budget) -> Option<Scalar> {
    budget.spend(tokens.len() as u64)?;
    let is_infix = |token: &Token| matches!(token, Command(name) if name == "over" || name == "choose");
    if let Some(at) = tokens.iter().position(is_infix) {
        let side = |tokens| budget.nested(1, || evaluate(tokens, budget));
        let operation = if tokens[at] == Command("over".into()) { Number::over } else { Number::choose };
        return side(&tokens[..at])?.combine(operation, &side(&tokens[at + 1..])?, budget);
    }
    let mut reader = Reader { tokens, at: 0, in_bars: false, budget };
    reader.sum().filter(|_| reader.at == tokens.len())
}

struct Reader<'a> {
    tokens: &'a [Token],
    at: usize,
    in_bars: bool,
    budget: &'a Budget,
}

impl<'a> Reader<'a> {
    fn rest(&self) -> &'a [Token] {
        &self.tokens[self.at..]
    }

    fn take(&mut self, sign: char) -> bool {
        let is_next = matches!(self.rest(), [Sign(next), ..] if *next == sign);
        self.at += usize::from(is_next);
        is_next
    }

    fn sum(&mut self) -> Option<Scalar> {
        let mut total = self.product()?;
        while matches!(self.rest(), [Sign('+' | '-'), ..]) {
            total = total.combine(Number::plus, &self.product()?, self.budget)?;
        }
        Some(total)
    }

    /// From left to right, so `1/2x` is half of x.
    fn product(&mut self) -> Option<Scalar> {
        let mut total = self.signed(Self::factor)?;
        loop {
            let divides = self.take('/');
            if !divides && !self.take('*') && !self.factor_follows() {
                return Some(total);
            }
            let operation = if divides { Number::over } else { Number::times };
            total = total.combine(operation, &self.signed(Self::factor)?, self.budget)?;
        }
    }

    /// Whether a factor comes next with no sign before it. `2^6 3^5` is a product; `2 3` and `A1` are not.
    fn factor_follows(&self) -> bool {
        match self.rest().first() {
            Some(Token::Number(_)) => {
                matches!(self.tokens[..self.at], [.., Sign('^'), _] | [.., Group('(', ..) | Sign('!')])
            }
            Some(Sign(sign)) => *sign == '√' || (*sign == '|' && !self.in_bars),
            next => next.is_some(),
        }
    }

    fn signed(&mut self, read: fn(&mut Self) -> Option<Scalar>) -> Option<Scalar> {
        let mut is_negative = false;
        while let [Sign(sign @ ('+' | '-')), ..] = self.rest() {
            is_negative ^= *sign == '-';
            self.at += 1;
        }
        read(self).map(|value| if is_negative { value.negated() } else { value })
    }

    fn factor(&mut self) -> Option<Scalar> {
        let mut value = self.atom()?;
        while let [Sign(sign @ ('^' | '!' | '%' | '°')), ..] = self.rest() {
            self.at += 1;
            value = self.after_sign(&value, *sign)?;
        }
        Some(value)
    }

    fn after_sign(&mut self, value: &Scalar, sign: char) -> Option<Scalar> {
        let budget = self.budget;
        match sign {
            '^' => value.combine(Number::power, &self.signed(Self::exponent)?, budget),
            '!' => value.through(if self.take('!') { Function::DoubleFactorial } else { Function::Factorial }, budget),
            '%' => value.combine(Number::over, &Number::whole(100).into(), budget),
            _ => value.combine(Number::times, &degree(budget)?.into(), budget),
        }
    }

    /// `2^3^2` is `2^9`.
    fn exponent(&mut self) -> Option<Scalar> {
        let value = self.argument()?;
        if self.take('^') { self.budget.nested(1, || self.after_sign(&value, '^')) } else { Some(value) }
    }

    /// What a command or a caret applies to: one token, unless that needs arguments itself.
    fn argument(&mut self) -> Option<Scalar> {
        let [next @ (Token::Number(_) | Letter(_)), ..] = self.rest() else { return self.atom() };
        self.at += 1;
        evaluate(std::slice::from_ref(next), self.budget)
    }

    fn atom(&mut self) -> Option<Scalar> {
        let (first, budget) = (self.rest().first()?, self.budget);
        self.at += 1;
        budget.nested(1, || match first {
            Token::Number(numeral) => self.mixed_number(numeral.value(budget)?, numeral.is_whole()),
            Letter(letter) => self.letter(*letter),
            Group('(', inside, ')') | Group('[', inside, ']') | Group('{', inside, _) => evaluate(inside, budget),
            Group('⌊', inside, _) => evaluate(inside, budget)?.through(Function::Floor, budget),
            Group('⌈', inside, _) => evaluate(inside, budget)?.through(Function::Ceiling, budget),
            Token::Fraction => self.two_arguments(Number::over),
            Token::Binomial => self.two_arguments(Number::choose),
            Token::Function(function) => self.call(*function),
            Sign('√') => self.root(),
            Sign('|') => self.absolute_value(),
            _ => None,
        })
    }

    fn two_arguments(&mut self, operation: fn(&Number, &Number, &Budget) -> Option<Number>) -> Option<Scalar> {
        self.argument()?.combine(operation, &self.argument()?, self.budget)
    }

    /// Adds the fraction of `1\frac12` or `1 1/2`, if one follows.
    fn mixed_number(&mut self, value: Scalar, is_whole: bool) -> Option<Scalar> {
        let ([Token::Fraction, Token::Number(above), Token::Number(below), ..]
        | [Token::Number(above), Sign('/'), Token::Number(below), ..]) = self.rest()
        else {
            return Some(value);
        };
        let (Some(above), Some(below), true) = (above.count(), below.count(), is_whole) else { return Some(value) };
        self.at += 3;
        // `2\frac32` could be a sum or a product.
        let fraction = (above < below).then(|| Number::fraction(above, below))?;
        value.combine(Number::plus, &fraction.into(), self.budget)
    }

    fn letter(&mut self, letter: char) -> Option<Scalar> {
        let subscript = if self.take('_') { Some(self.rest().first()?) } else { None };
        self.at += usize::from(subscript.is_some());
        if let Some(constant) = Number::constant(letter).filter(|_| subscript.is_none()) {
            return Some(constant.into());
        }
        // `f(x+1)`, `P(2)` and `C(n,k)` are functions; `n(n+1)` is a product.
        if let [Group('(', inside, ')'), ..] = self.rest()
            && ("fg".contains(letter) || inside.len() == 1 || inside.contains(&Sign(',')))
        {
            self.at += 1;
            let arguments = inside.split(|token| *token == Sign(',')).map(|argument| evaluate(argument, self.budget));
            return Scalar::unknown_function((letter, subscript), &arguments.collect::<Option<Vec<_>>>()?, self.budget);
        }
        self.budget.spend(10 * STEP)?;
        Some(Scalar::variable(letter, subscript))
    }

    fn root(&mut self) -> Option<Scalar> {
        let degree =
            if matches!(self.rest(), [Group('[', ..), _, ..]) { self.atom()? } else { Number::whole(2).into() };
        let exponent = Scalar::from(Number::whole(1)).combine(Number::over, &degree, self.budget)?;
        self.signed(Self::argument)?.combine(Number::power, &exponent, self.budget)
    }

    fn absolute_value(&mut self) -> Option<Scalar> {
        let was_in_bars = std::mem::replace(&mut self.in_bars, true);
        let inside = self.sum()?;
        self.in_bars = was_in_bars;
        self.take('|').then(|| inside.through(Function::Abs, self.budget))?
    }

    fn call(&mut self, function: Function) -> Option<Scalar> {
        let budget = self.budget;
        let base = if function.is_logarithm() && self.take('_') { Some(self.argument()?) } else { None };
        let power = if self.take('^') { Some(self.signed(Self::argument)?) } else { None };
        let argument = self.function_argument(function)?;
        if power.as_ref().is_some_and(|power| power.same(&Number::whole(-1).into())) {
            return argument.through(function.inverse()?, budget);
        }
        let mut value = argument.through(function, budget)?;
        if let Some(base) = base {
            value = value.combine(Number::over, &base.through(function, budget)?, budget)?;
        }
        power.map_or(Some(value.clone()), |power| value.combine(Number::power, &power, budget))
    }

    /// Without brackets it runs to the next function, as in `\sin 2x \cos x`.
    fn function_argument(&mut self, function: Function) -> Option<Scalar> {
        if matches!(self.rest(), [Group('(' | '[', ..), ..]) {
            return self.atom();
        }
        let mut argument = self.factor()?;
        while matches!(self.rest(), [Letter(_), ..]) {
            argument = argument.combine(Number::times, &self.factor()?, self.budget)?;
        }
        // Nobody can tell what `\cos \pi/3` divides.
        (function.is_logarithm() || !matches!(self.rest(), [Sign('/'), Token::Number(_), ..])).then_some(argument)
    }
}
