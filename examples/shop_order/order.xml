<workflow id="order" title="Shop order" strict="true">
  <review owner="fulfilment"/>
  <input name="order_id" type="integer"/>
  <input name="email" type="string" sensitive="true"/>
  <input name="articles" type="list">
    <field name="sku"/>
    <field name="quantity" type="integer"/>
    <field name="price" type="decimal"/>
  </input>
  <signal name="paid"/>
  <signal name="shipped:*" type="object"><field name="tracking"/></signal>

  <task type="call" id="reserve" handler="reserve" idempotent="true">
    <param name="order_id">{{ order_id }}</param>
    <param name="articles">{{ articles }}</param>
    <undo>
      <task type="call" id="unreserve" handler="unreserve" idempotent="true">
        <param name="order_id">{{ order_id }}</param>
      </task>
    </undo>
  </task>

  <task type="email" id="send_invoice">
    <to>{{ email }}</to>
    <subject>Your order {{ order_id }}</subject>
    <body>Thank you. Please pay {{ total }} EUR within a week.</body>
    <attachment name="invoice.csv" handler="invoice">
      <param name="articles">{{ articles }}</param>
    </attachment>
  </task>

  <!-- A week to pay, a reminder, two more weeks, and then the order lapses. -->
  <task type="wait" id="payment" signal="paid" timeout="7d">
    <on_timeout>
      <task type="email" id="remind">
        <to>{{ email }}</to>
        <subject>Reminder: order {{ order_id }}</subject>
        <body>We have not yet received your {{ total }} EUR.</body>
      </task>
      <task type="wait" id="late_payment" signal="paid" timeout="14d">
        <on_timeout>
          <task type="call" id="lapse" handler="unreserve" idempotent="true">
            <param name="order_id">{{ order_id }}</param>
          </task>
          <task type="stop" id="unpaid"/>
        </on_timeout>
      </task>
    </on_timeout>
  </task>
  <task type="set_var" id="note_payment"><var name="refundable">{{ total }}</var></task>

  <!-- Each article ships when it is ready, whatever the others do. -->
  <task type="for_each" id="shipping" items="articles" as="article" concurrency="20" collect="parcel_payload.tracking">
    <task type="try_catch" id="ordering">
      <try>
        <task type="webhook" id="dispatch" idempotent="true">
          <url base="WAREHOUSE_URL">/shipments</url>
          <field name="order">{{ order_id }}</field>
          <field name="sku">{{ article.sku }}</field>
          <field name="quantity">{{ article.quantity }}</field>
        </task>
      </try>
      <retry max="3" backoff="1m,10m,1h"/>
    </task>
    <task type="wait" id="parcel" signal="shipped:{{ article.sku }}"/>
    <task type="set_var" id="note_parcel">
      <var name="refundable">{{ refundable - article.price * article.quantity }}</var>
    </task>
    <task type="email" id="announce">
      <to>{{ email }}</to>
      <subject>{{ article.sku }} is on its way</subject>
      <body>The tracking number is {{ parcel_payload.tracking }}.</body>
    </task>
  </task>
  <task type="return" id="done"><value>{{ shipping_results }}</value></task>

  <on_cancel>
    <task type="compensate" id="undo_all"/>
    <task type="choice" id="money_back">
      <when test="refundable | default(0) > 0">
        <task type="webhook" id="refund">
          <url base="PAYMENTS_URL">/refunds</url>
          <field name="order">{{ order_id }}</field>
          <field name="amount">{{ refundable }}</field>
        </task>
      </when>
    </task>
  </on_cancel>
</workflow>
