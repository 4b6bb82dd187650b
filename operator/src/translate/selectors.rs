//! Label selectors and node selectors.

use nodetide_core::model::{Name, NodeTerm, Requirement, Selector, Test};

use super::fields::{TextMap, slim};

/// Something in an object that we cannot simulate, in words that follow "the pod has".
#[derive(Debug)]
pub(super) struct Unknown(pub String);

slim! {
    pub(super) struct LabelSelector {
        match_labels: TextMap,
        match_expressions: Vec<Expression>,
    }

    pub(super) struct NodeSelector {
        node_selector_terms: Vec<NodeSelectorTerm>,
    }

    struct NodeSelectorTerm {
        match_expressions: Vec<Expression>,
        match_fields: Vec<Expression>,
    }

    pub(super) struct Expression {
        key: String,
        operator: String,
        values: Vec<String>,
    }
}

pub(super) fn equal_to(labels: &TextMap) -> Selector {
    Selector::of(labels.iter().map(|(key, value)| (key.as_str(), value.as_str())))
}

impl LabelSelector {
    pub fn model(&self) -> Result<Selector, Unknown> {
        let mut selector = equal_to(&self.match_labels);
        for expression in &self.match_expressions {
            let test = expression.test()?.ok_or_else(|| Unknown("a malformed label selector".into()))?;
            selector.0.push(expression.requiring(test));
        }
        Ok(selector)
    }
}

impl NodeSelector {
    /// The terms that can match a node. The scheduler passes over one that is empty or malformed, and so do we.
    pub fn model(&self) -> Result<Vec<NodeTerm>, Unknown> {
        self.node_selector_terms.iter().filter_map(|term| term.model().transpose()).collect()
    }
}

impl NodeSelectorTerm {
    fn model(&self) -> Result<Option<NodeTerm>, Unknown> {
        let mut term = NodeTerm::default();
        for expression in &self.match_expressions {
            let test = expression.test()?.filter(|_| expression.values.iter().all(|value| is_label_value(value)));
            let Some(test) = test else { return Ok(None) };
            term.labels.0.push(expression.requiring(test));
        }
        for field in &self.match_fields {
            if field.key != "metadata.name" {
                return Err(Unknown(format!("node affinity on the field {}", field.key)));
            }
            let Some(test) = field.test()?.filter(|_| field.values.len() == 1) else { return Ok(None) };
            term.name.push(test);
        }
        Ok(Some(term).filter(|term| *term != NodeTerm::default()))
    }
}

impl Expression {
    /// `None` if the values do not go with the operator.
    fn test(&self) -> Result<Option<Test>, Unknown> {
        Ok(match (self.operator.as_str(), self.values.as_slice()) {
            ("In", [_, ..]) => Some(Test::In(self.names())),
            ("NotIn", [_, ..]) => Some(Test::NotIn(self.names())),
            ("Exists", []) => Some(Test::Exists),
            ("DoesNotExist", []) => Some(Test::DoesNotExist),
            ("Gt", [bound]) => bound.parse().ok().map(Test::Gt),
            ("Lt", [bound]) => bound.parse().ok().map(Test::Lt),
            ("In" | "NotIn" | "Exists" | "DoesNotExist" | "Gt" | "Lt", _) => None,
            (other, _) => return Err(Unknown(format!("the selector operator {other:?}"))),
        })
    }

    /// As one of a StorageClass's `allowedTopologies`, which have no operator.
    pub fn topology(&self) -> Requirement {
        self.requiring(Test::In(self.names()))
    }

    fn names(&self) -> Vec<Name> {
        self.values.iter().map(|value| value.as_str().into()).collect()
    }

    fn requiring(&self, test: Test) -> Requirement {
        Requirement { key: self.key.as_str().into(), test }
    }
}

fn is_label_value(text: &str) -> bool {
    let is_mark = |c: char| matches!(c, '-' | '_' | '.');
    text.len() <= 63
        && text.chars().all(|c| c.is_ascii_alphanumeric() || is_mark(c))
        && !text.starts_with(is_mark)
        && !text.ends_with(is_mark)
}
